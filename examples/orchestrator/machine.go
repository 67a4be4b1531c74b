package main

import (
	"context"
	"errors"
	"sync"

	"github.com/volclaim/volclaim/csimanager"
	"github.com/volclaim/volclaim/structs"
)

// machine is the orchestrator's own idea of a node.
type machine struct {
	name structs.NodeID
	// freeCPUs belongs to the scheduler loop.
	freeCPUs int

	plugins *csimanager.Plugins
	volumes *csimanager.Node
	// running holds a func that stops each task, and returns once it has.
	running sync.Map
}

// addMachine connects a machine's plugin, and lets the controller reach it.
func (o *orchestrator) addMachine(ctx context.Context, name structs.NodeID, cpus int, dir string, plugin csimanager.PluginConfig) error {
	m := &machine{name: name, freeCPUs: cpus, plugins: csimanager.NewPlugins(csimanager.PluginsConfig{Node: name})}
	err := m.plugins.Add(ctx, plugin)
	if err == nil {
		m.volumes, err = csimanager.OpenNode(csimanager.NodeConfig{
			Dir: dir, Plugins: m.plugins, Link: csimanager.NewLink(o.store, o.proposer), Stop: m.stop,
		})
	}
	if err != nil {
		return errors.Join(err, m.plugins.Close())
	}
	o.machines = append(o.machines, m)
	o.gates.Add(csimanager.NewGate(m.plugins))
	return m.volumes.Report(ctx)
}

// run mounts a task's volumes, and then runs it.
func (m *machine) run(ctx context.Context, t task) error {
	ctx, cancel := context.WithCancel(ctx)
	exited := make(chan struct{})
	m.running.Store(t.name, func() { cancel(); <-exited })
	defer func() { m.running.Delete(t.name); cancel(); close(exited) }()

	mounts, err := m.volumes.Mount(ctx, t.name)
	if err != nil {
		return err
	}
	return t.run(ctx, m.name, mounts[0].Path)
}

// stop is called before the node takes a mount away.
func (m *machine) stop(_ context.Context, task structs.OwnerID, _ csimanager.StopReason) error {
	if stop, ok := m.running.Load(task); ok {
		stop.(func())()
	}
	return nil
}

// close waits for the last unmount, so that the plugin can go after it.
func (m *machine) close(ctx context.Context) error {
	return errors.Join(m.volumes.WaitEmpty(ctx), m.volumes.Close(), m.plugins.Close())
}
