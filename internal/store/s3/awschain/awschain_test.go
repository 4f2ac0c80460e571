package awschain_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/store/s3"
	"github.com/wakeful/wakeful/internal/store/s3/awschain"
)

// Opening a bucket sends no request.
func TestTheProfileNamesTheRegionIfNothingElseDoes(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	config := filepath.Join(t.TempDir(), "config")
	t.Setenv("AWS_CONFIG_FILE", config)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for _, c := range []struct{ profile, variable, want string }{
		{"", "", "us-east-1"},
		{"region = eu-north-1", "", "eu-north-1"},
		{"region = eu-north-1", "us-west-2", "us-west-2"},
	} {
		if err := os.WriteFile(config, []byte("[default]\n"+c.profile), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("AWS_REGION", c.variable)
		bucket, err := s3.Open(t.Context(), "s3://bucket", "", "", awschain.Load)
		if err != nil {
			t.Fatal(err)
		}
		if want := "https://bucket.s3." + c.want + ".amazonaws.com/"; bucket.Address() != want {
			t.Errorf("%+v: got %s", c, bucket.Address())
		}
	}
}
