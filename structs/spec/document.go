package spec

import (
	"bytes"
	"regexp"

	"github.com/volclaim/volclaim/structs/spec/internal/syntax"
)

const knownKinds = "a Nomad volume or job, a Kubernetes manifest or a nodes file"

// knownWords tells a broken file of ours from a stranger in a directory.
var knownWords = regexp.MustCompile(`(?m)^\s*(job|node)\s+["'“\[{]|plugin_id|PluginID|"TaskGroups"|"[jJ]ob"\s*:|\bkind"?\s*:|\bapiVersion\b`)

// parse adds what one file declares.
func (c *collector) parse(file File, inDirectory bool) {
	if len(file.Data) > maxFileBytes {
		c.failTooLarge(file.Name)
		return
	}
	f := syntax.Parse(file.Data, c.options.Vars)
	c.file, c.source = file.Name, f
	whole, documents := Position{File: file.Name}, f.Documents()

	known := f.Err != nil && (!inDirectory || knownWords.Match(f.Text) && !bytes.Contains(f.Text, []byte("\n```")))
	var strangers []syntax.Value
	for _, document := range documents {
		for _, object := range document.OneOrMany() {
			if c.readDocument(object, inDirectory) {
				known = true
			} else if len(strangers) < maxWarnings {
				strangers = append(strangers, object)
			}
		}
	}
	switch {
	case known:
		c.knownFiles++
		for _, stranger := range strangers {
			stranger.Warnf("skipped a document that is not %s", knownKinds)
		}
		c.takeProblems()
	case f.Language != syntax.Unknown && f.Err == nil && len(strangers) == 0:
		c.warnf(whole, "the file declares nothing")
	case inDirectory:
		c.warnf(whole, "skipped: not %s", knownKinds)
	case len(bytes.TrimSpace(f.Text)) == 0:
		c.failf(whole, "the file is empty; expected %s", knownKinds)
	case len(strangers) > 0:
		c.failf(c.at(strangers[0]), "not %s: it has no plugin_id, job, kind or node", knownKinds)
	default:
		c.failf(Position{file.Name, 1}, "not %s in HCL, JSON or YAML", knownKinds)
	}
	c.source = nil
}

// readDocument reports whether the document is of a known kind.
func (c *collector) readDocument(document syntax.Value, inDirectory bool) bool {
	nomad := document.AnyCase()
	switch {
	case !document.IsMap():
		return false
	case c.source.Language != syntax.HCL && isManifest(document) && !nomad.Has("plugin_id"):
		c.readManifest(document, "")
	case isNomadVolume(nomad):
		c.readNomadVolume(nomad, "")
	case nomad.Has("task_groups"):
		c.readAPIJob(nomad)
	case nomad.Has("job", "node", "volume") || c.source.Language == syntax.JSON && nomad.Has("Volumes"):
		c.readBlocks(nomad)
	case !inDirectory && (nomad.Has("id", "name", "type") || nomad.Resembles("plugin_id", "capability")):
		c.readNomadVolume(nomad, "")
	case !inDirectory && c.source.Language == syntax.HCL && nomad.Resembles("job", "node"):
		c.readBlocks(nomad)
	default:
		return false
	}
	return true
}

// readBlocks reads a file of job, node and volume blocks, or the API's wrapper
// around a job or volumes.
func (c *collector) readBlocks(file syntax.Value) {
	if c.source.Language != syntax.HCL {
		if job := file.Get("job"); isAPIJob(job) {
			c.readAPIJob(job)
			return
		}
		if volumes := file.Blocks("Volumes", "Volume"); len(volumes) > 0 && isNomadVolume(volumes[0]) {
			for _, volume := range volumes {
				c.readNomadVolume(volume, "")
			}
			return
		}
	}
	for _, name := range file.Declare() {
		c.declaredVars[name] = true
	}
	file.Check(syntax.Keys{Read: "job node volume variable variables locals"})
	for _, volume := range file.Labelled("volume") {
		c.readNomadVolume(volume, volume.Name())
	}
	for _, node := range file.Labelled("node") {
		c.readNode(node)
	}
	for _, job := range file.Labelled("job") {
		c.readJob(job)
	}
}
