package kubernetes

import (
	"math"
	"testing"
)

func TestSandboxesAreDeniedAllEgress(t *testing.T) {
	r := newRig(t)
	p := r.open(Config{})
	policies := p.api.policies()
	const want = `{"podSelector":{"matchLabels":{"app.kubernetes.io/name":"wakeful-sandbox"}},` +
		`"ingress":[{"ports":[{"protocol":"TCP","port":7422}]}],"policyTypes":["Ingress","Egress"]}`
	r.Do("DELETE "+policies+"/"+policyName, nil) // which the next pod brings back
	_, err := p.create(t.Context(), testSpec)
	must(t, err)
	if got := r.Do("GET "+policies+"/"+policyName, nil).Get("spec|@ugly").Raw; got != want || r.pod().Get(`metadata.labels.app\.kubernetes\.io/name`).Str != podLabel {
		t.Errorf("the policy is %s, and the pod's labels %s", got, r.pod().Get("metadata.labels"))
	}

	by := func(operator string, values ...string) object {
		return object{"matchExpressions": []object{{"key": nameLabel, "operator": operator, "values": values}}}
	}
	for _, c := range []struct {
		selector object
		opens    bool
	}{
		{object{}, true}, {object{"matchLabels": podLabels}, true}, {object{"matchLabels": object{nameLabel: "other"}}, false},
		{by("In", podLabel), true}, {by("NotIn", podLabel), false}, {by("NotIn", "other"), true}, {by("Exists"), true}, {by("DoesNotExist"), false},
	} {
		r.Do("POST "+policies, object{"metadata": object{"name": "allow"}, "spec": object{"podSelector": c.selector, "egress": []object{{}}}})
		_, err := p.create(t.Context(), testSpec)
		if c.opens {
			fails(t, err, "allow lets sandboxes past the proxy")
		} else if err != nil {
			t.Errorf("%v: %v", c.selector, err)
		}
		r.Do("DELETE "+policies+"/allow", nil)
	}

	r.Do("PATCH "+policies+"/"+policyName, object{"spec": object{"policyTypes": []string{"Ingress"}}})
	_, err = New(t.Context(), r.config(Config{}))
	fails(t, err, "no longer denies")
}

func TestAPodWaitsForItsPolicyToBeEnforced(t *testing.T) {
	r := newRig(t)
	node, p := r.node(), r.open(Config{})
	node.Leaks.Store(3)
	r.provision(p)
	must(t, p.Stop(t.Context(), testSpec.ID))

	node.Leaks.Store(math.MaxInt32)
	_, err := p.Provision(t.Context(), testSpec)
	fails(t, err, "does not enforce its network policy", "--kubernetes-skip-egress-check")
	r.hasPods(0)
	r.provision(r.open(Config{SkipEgressCheck: true}))
}
