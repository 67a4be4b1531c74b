package syntax

import (
	"cmp"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// blockCost is the charge for each block that a dynamic block makes.
const blockCost = 20

// expand returns the blocks that the body of a dynamic block stands for. HCL's
// own dynblock package would evaluate those that nobody reads as well.
func (v Value) expand() []Value {
	v.Check(Keys{Read: "for_each iterator labels content"})
	forEach, content := v.Get("for_each"), v.Block("content")
	if !forEach.Present() || !content.Present() {
		v.Failf("a dynamic block needs for_each and content")
		return nil
	}
	collection, problem := v.file.eval.value(forEach.node, v.scope)
	if problem != nil || !collection.CanIterateElements() {
		forEach.Failf("for_each must be a list, a set or a map")
		return nil
	}
	iterator := cmp.Or(v.Get("iterator").keyword(), v.name)

	var blocks []Value
	for key, value := range collection.Elements() {
		each := v
		each.scope = v.scope.NewChild()
		each.scope.Variables = map[string]cty.Value{iterator: cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})}
		if each.charge(blockCost); v.file.Err != nil {
			return nil
		}
		each.node = blockField(v.name, each.Get("labels").Texts(), v.line, content.node).value
		blocks = append(blocks, each)
	}
	return blocks
}

// keyword returns a name that is written with or without quotes.
func (v Value) keyword() string {
	if v.node != nil && v.node.kind == kindExpression && v.node.expression.budgeted == nil {
		if word := hcl.ExprAsKeyword(v.node.expression.syntax); word != "" {
			return word
		}
	}
	return v.Text()
}
