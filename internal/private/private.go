// Package private lets one public package of this module offer something to the others
// without promising it to hosts.
//
// Such a package has one function or method named Internal, which takes an [Access]. A host
// can't import this package, so it can't make the call, and the record in api/ leaves out
// whatever takes an Access. The calls are inlined, and cost nothing.
package private

// Access shows that the caller is inside this module. Its field keeps struct{}{} from
// standing in for it.
type Access struct{ _ struct{} }
