package localplugin

// A Quirk is a habit of some real driver that a caller has to cope with. [Config.Quirks] has the plugin act it out.
type Quirk string

// The quirks. docs/local-plugin.md names the drivers that have them.
const (
	// SubDirectory makes a new volume's ID of its parameter subDir, with ${pvc.metadata.name},
	// ${pvc.metadata.namespace} and ${pv.metadata.name} filled in from the parameters that Kubernetes adds.
	// Without those, all volumes of a class are one.
	SubDirectory Quirk = "sub-directory"
	// NeedsPod refuses a publish whose context lacks the pod's name, namespace or UID.
	NeedsPod Quirk = "needs-pod"
	// NeedsSecrets refuses each call that can carry secrets and has none.
	NeedsSecrets Quirk = "needs-secrets"
	// NeedsFSType refuses to stage or publish a file system without a type.
	NeedsFSType Quirk = "needs-fs-type"
	// Regional keeps each new volume in two of the topologies that it is offered, and refuses fewer.
	Regional Quirk = "regional"
	// IgnoresPreference makes a volume in the topology that the caller likes least.
	IgnoresPreference Quirk = "ignores-preference"
	// ZonalSources refuses a clone or a restore outside its source's topology.
	ZonalSources Quirk = "zonal-sources"
	// DeniesValidation confirms no capability, although it serves them.
	DeniesValidation Quirk = "denies-validation"
	// ValidatesOnlyItsOwn answers NOT_FOUND when asked to validate a volume that it didn't create.
	ValidatesOnlyItsOwn Quirk = "validates-only-its-own"
	// WritableDevices serves a read-only block volume as a read-only mount of a writable device, which protects
	// nothing.
	WritableDevices Quirk = "writable-devices"
	// IgnoresReadOnly ignores readonly in a publish.
	IgnoresReadOnly Quirk = "ignores-read-only"
	// PassingErrors answers INVALID_ARGUMENT to the first try of each step in a volume's life.
	PassingErrors Quirk = "passing-errors"
	// SlowCopies takes a second over a clone or a restore, and starts again if the call is cancelled.
	SlowCopies Quirk = "slow-copies"
	// IgnoresSource makes an empty volume when asked for a clone or a restore, and names no source in its reply.
	IgnoresSource Quirk = "ignores-source"
)

var quirks = []Quirk{
	SubDirectory, NeedsPod, NeedsSecrets, NeedsFSType, Regional, IgnoresPreference, ZonalSources,
	DeniesValidation, ValidatesOnlyItsOwn, WritableDevices, IgnoresReadOnly, PassingErrors, SlowCopies, IgnoresSource,
}
