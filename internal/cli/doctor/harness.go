package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// installLimit is how long an agent program has to be installed, start and answer.
const installLimit = 15 * time.Minute

const harnessFix = "supply what that says is missing, or correct the harness in the settings file; a remote harness needs a running process"

// checkHarnesses has each harness that --harness names answer a message, on the scripted model.
// If no server runs, it starts one on the data directory, which so keeps what is installed.
func (d *doctor) checkHarnesses(ctx context.Context) {
	if len(d.harnesses) == 0 || ctx.Err() != nil {
		return
	}
	if d.Conn == nil {
		conn, err := client.Connect(ctx, d.Settings)
		if err != nil {
			d.record("harness", "", err, "mend what failed above")
			return
		}
		d.Conn = conn
		defer func() { _ = conn.Close() }() // the checks have been made by then
	}
	for _, name := range d.harnesses {
		began := time.Now()
		err := d.tryHarness(ctx, name)
		if err != nil {
			err = fmt.Errorf("%s: %w", name, client.Explain(err))
		}
		d.record("harness", name+" took a turn in "+terminal.AsDuration(time.Since(began)), err, harnessFix)
	}
}

func (d *doctor) tryHarness(ctx context.Context, name string) error {
	v, err := openTrialSession(ctx, d.Client, &client.SessionPlan{Harness: name, Model: client.ScriptedModel})
	if err != nil {
		return err
	}
	defer v.Discard(ctx)
	reassure := time.AfterFunc(30*time.Second, func() {
		d.Remark("Still waiting for %s, for up to %v. A program is installed on first use.", name, installLimit)
	})
	defer reassure.Stop()
	limited, cancel := context.WithTimeoutCause(ctx, installLimit, fmt.Errorf("no answer came in %v", installLimit))
	defer cancel()
	err = tryModel(limited, v)
	if limited.Err() != nil {
		return context.Cause(limited)
	}
	return err
}
