package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	tfjson "github.com/hashicorp/terraform-json"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	ctymsgpack "github.com/zclconf/go-cty/cty/msgpack"

	"tfmend/internal/addr"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/recovery/remainder"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/workdir"
)

// disposal decides what becomes of an object that an attempt left tainted. An empty
// plan does not prove that a create ran to its end, so the table of types decides.
// It returns Tainted for an object that must be left to the user.
func disposal(a Attempt, o *rules.Object, t rules.Type, hasProvisioner bool) remainder.Status {
	address := o.Address()
	// Only a create that dead credentials cut off can be whole. One that failed by itself is not.
	own := a.where(func(v rules.Verdict) bool { return !v.Asks(rules.Distrust | rules.Mending) })
	failedByItself := slices.Contains(own, address)
	standIn := addr.Type(address) == "terraform_data" || addr.Type(address) == "null_resource"
	switch {
	case slices.Contains(a.asking(rules.Keeping), address) && !hasProvisioner:
		return remainder.Kept
	case t.Keeps(o.Attribute("").Raw) && a.Asks(rules.Distrust) && !failedByItself && !hasProvisioner:
		return remainder.Kept
	case t.HoldsNoData:
		return remainder.Remade
	// A terraform_data or null_resource exists only to run its provisioner, and a team's
	// rule has asked for that to run again.
	case standIn && failedByItself && !a.Saved:
		return remainder.Remade
	default:
		return remainder.Tainted
	}
}

// leftTainted is the error for tainted objects that tfmend neither keeps nor replaces.
// It tells the user how to do either.
func leftTainted(dir workdir.Dir, addresses []string) error {
	var types []string
	commands := ""
	for _, address := range addresses {
		types, commands = append(types, addr.Type(address)), commands+"\n  "+dir.CommandLine("untaint", address)
	}
	return errors.New(words.About(addresses, "it was left tainted and may hold data, so it is not replaced unseen. "+
		"The next apply replaces it, as a resume will if replace_tainted in .tfmend.hcl lists "+
		words.List(words.Distinct(types))+
		". To keep it, check that it is whole, and first run:"+commands))
}

// checkRecorded fails if a create made its object and stored nothing. Sending it
// again would fail on the name, or make a second object if the name is generated.
func checkRecorded(a Attempt, l remainder.Ledger) error {
	lost := l.Where(func(i remainder.Item) bool {
		return i.Status == remainder.InFlight && a.Progress.Steps(i.Address).Creating &&
			slices.ContainsFunc(a.Errors, func(d rules.Diagnostic) bool {
				return d.Address == i.Address && rules.Unrecorded(d)
			})
	})
	if len(lost) == 0 {
		return nil
	}
	return errors.New(words.About(lost, "by its error it was made, but its provider did not record it, "+
		"so another apply would make it again; import or delete that object if it exists, and then plan again"))
}

// encoder packs an object as a plan stores it. That takes its provider's schema,
// which can take seconds to load, so it is loaded only if an object is replaced.
func encoder(tf *tfcli.Client) remainder.Encoder {
	load := sync.OnceValues(tf.Schemas)
	return func(o *rules.Object) ([]byte, error) {
		schemas, err := load()
		if err != nil {
			return nil, fmt.Errorf("cannot load the providers' schemas, to replace %s: %w", o.Address(), err)
		}
		_, source, _ := addr.ParseProvider(o.Provider())
		schema := cmp.Or(schemas.Schemas[source], &tfjson.ProviderSchema{}).ResourceSchemas[o.Type()]
		if schema == nil {
			return nil, fmt.Errorf("the provider of %s has no schema for it", o.Address())
		}
		typ := blockType(schema.Block)
		value, err := ctyjson.Unmarshal([]byte(o.Attribute("").Raw), typ)
		if err != nil {
			return nil, fmt.Errorf("the state of %s does not fit its provider's schema", o.Address())
		}
		return ctymsgpack.Marshal(value, typ)
	}
}
