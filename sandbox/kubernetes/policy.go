package kubernetes

import (
	"context"
	"fmt"
	"net/http"
	"slices"
)

const policyName = "wakeful-sandboxes"

// podLabels are the labels of every sandbox's pod.
var podLabels = map[string]string{nameLabel: podLabel}

type policy struct {
	Metadata metadata
	Spec     struct {
		PodSelector selector
		PolicyTypes []string
		Egress      []struct{}
	}
}

type selector struct {
	MatchLabels      map[string]string
	MatchExpressions []struct {
		Key, Operator string
		Values        []string
	}
}

func (s selector) matches(labels map[string]string) bool {
	for key, want := range s.MatchLabels {
		if value, has := labels[key]; !has || value != want {
			return false
		}
	}
	for _, e := range s.MatchExpressions {
		value, has := labels[e.Key]
		in := has && slices.Contains(e.Values, value)
		if !map[string]bool{"In": in, "NotIn": !in, "Exists": has, "DoesNotExist": !has}[e.Operator] {
			return false
		}
	}
	return true
}

// ensurePolicy makes sure that the namespace denies sandboxes all egress. Policies add up, so
// another policy that allows some egress would undo ours.
func (p *Provider) ensurePolicy(ctx context.Context) error {
	var list struct{ Items []policy }
	if err := p.api.call(ctx, http.MethodGet, p.api.policies(), nil, &list); err != nil {
		return err
	}
	denied := false
	for _, found := range list.Items {
		applies := found.Spec.PodSelector.matches(podLabels) && slices.Contains(found.Spec.PolicyTypes, "Egress")
		switch name := found.Metadata.Name; {
		case applies && len(found.Spec.Egress) > 0:
			return fmt.Errorf("the network policy %s lets sandboxes past the proxy; remove it, or have it leave out pods with the label %s=%s", name, nameLabel, podLabel)
		case !applies && name == policyName:
			return fmt.Errorf("the network policy %s no longer denies sandboxes egress; restore or remove it", name)
		}
		denied = denied || applies
	}
	if denied {
		return nil
	}
	err := p.api.call(ctx, http.MethodPost, p.api.policies(), object{
		"metadata": object{"name": policyName},
		"spec": object{
			"podSelector": object{"matchLabels": podLabels}, "policyTypes": []string{"Ingress", "Egress"},
			"ingress": []object{{"ports": []object{{"port": linkPort}}}},
		},
	}, nil)
	if err != nil && !refused(err, http.StatusConflict) {
		return fmt.Errorf("no network policy denies sandboxes egress, and making one failed: %w", err)
	}
	return nil
}
