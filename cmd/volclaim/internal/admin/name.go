package admin

import (
	"cmp"
	"context"
	"strings"

	"github.com/volclaim/volclaim/query"
	"github.com/volclaim/volclaim/structs"
)

// splitNamespace reads a filter's name as tables mean one such as team/data, unless it has a namespace.
// A name may have a slash of its own, as an allocation's ID does, so callers try it whole first.
func splitNamespace(f query.Filter) (query.Filter, bool) {
	namespace, name, _ := strings.Cut(cmp.Or(string(f.Volume), f.Allocation), "/")
	if f.Namespace != "" || namespace == "" || name == "" {
		return f, false
	}
	if f.Namespace = structs.Namespace(namespace); f.Volume != "" {
		f.Volume = structs.VolumeID(name)
	} else {
		f.Allocation = name
	}
	return f, true
}

// resolveFilter splits a list's filter if that makes it name something, and it names nothing as it is.
func resolveFilter(ctx context.Context, source query.Source, f query.Filter) (query.Filter, error) {
	split, ok := splitNamespace(f)
	if !ok {
		return f, nil
	}
	if found, err := exists(ctx, source, split); err != nil || !found {
		return f, err
	}
	if found, err := exists(ctx, source, f); err != nil || found {
		return f, err
	}
	return split, nil
}

// exists looks for a filter's volume, or else for its allocation.
func exists(ctx context.Context, source query.Source, f query.Filter) (bool, error) {
	request, subjects := query.Request{Filter: query.Filter{Namespace: f.Namespace, Volume: f.Volume}, Limit: 1}, []query.Subject{query.Volumes}
	if f.Volume == "" {
		request.Filter.Allocation, subjects = f.Allocation, []query.Subject{query.Waiters, query.Allocations}
	}
	for _, request.Subject = range subjects {
		for page, err := range query.Pages(ctx, source, request) {
			if err != nil || len(page.Volumes)+len(page.Allocations)+len(page.Waiters) > 0 {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// sharesName reports whether `volclaim stop` could take an owner's name for another allocation, or for a job.
func sharesName(ctx context.Context, source query.Source, owner *structs.Owner) (bool, error) {
	filter := query.Filter{Namespace: owner.Namespace.OrDefault(), Allocation: owner.String()}
	for page, err := range query.Pages(ctx, source, query.Request{Subject: query.Allocations, Filter: filter, Limit: 2}) {
		if err != nil {
			return false, err
		}
		for _, a := range page.Allocations {
			if a.Owner.ID != owner.ID {
				return true, nil
			}
		}
	}
	return false, nil
}
