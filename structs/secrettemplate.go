package structs

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

var secretTemplate = regexp.MustCompile(`\$\{(pvc\.name|pv\.name|pvc\.namespace|pvc\.annotations\['([^'}]*)'\])\}`)

// fillRef fills in the templates of a class's reference. An annotation is the user's own
// text, so it has no say in the namespace.
func (s *VolumeSpec) fillRef(ref SecretRef) SecretRef {
	fill := func(text string, annotations map[string]string) string {
		return secretTemplate.ReplaceAllStringFunc(text, func(template string) string {
			switch parts := secretTemplate.FindStringSubmatch(template); {
			case parts[1] == "pvc.name" || parts[1] == "pv.name":
				return string(s.ID)
			case parts[1] == "pvc.namespace":
				return string(s.Namespace.OrDefault())
			case annotations[parts[2]] != "":
				return annotations[parts[2]]
			}
			return template
		})
	}
	return SecretRef{Namespace(fill(string(ref.Namespace), nil)), fill(ref.Name, s.Annotations)}
}

// whySecretUnnamed says which annotation a secret reference still waits for, or returns "".
func (s *VolumeSpec) whySecretUnnamed() string {
	for _, use := range slices.Sorted(maps.Keys(s.Secrets.Refs)) {
		for _, parts := range secretTemplate.FindAllStringSubmatch(s.Secrets.Refs[use].Name, -1) {
			if parts[2] != "" {
				return fmt.Sprintf("the name of its secret for %q comes from the annotation %.253q, which it lacks", use, parts[2])
			}
		}
	}
	return ""
}

// validateAnnotations words its error so that the order of a map can't show in it.
func validateAnnotations(annotations map[string]string) error {
	for _, value := range annotations {
		if checkText("", value) != nil {
			return Errorf(ErrInvalid, "each annotation must be printable text of the length of a name")
		}
	}
	return nil
}
