package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
)

// record is the committed file that later runs are judged against.
type record struct {
	// Figures has each target's figure, by [target.key].
	Figures map[string]float64 `json:"figures"`
	// Release has the last release's metrics, scaled by [unit.scale].
	Release map[string]float64 `json:"release"`
}

func readRecord(path string) (record, error) {
	r := record{Figures: map[string]float64{}, Release: map[string]float64{}}
	data, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func (r record) write(path string) error {
	data, err := json.MarshalIndent(r, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// record takes in what was measured and keeps the rest, so that one suite can be recorded alone.
func (c comparison) record(targets []target) {
	for _, t := range targets {
		if t.bound != watched {
			put(c.recorded.Release, t.of.String(), c.release.median(t.of)/t.of.unit.scale(c.release.median(yardstick)))
		}
		if t.bound != reported {
			put(c.recorded.Figures, t.key(), c.judge(t).value)
		}
	}
}

// put keeps four digits, which is more than any margin needs.
func put(figures map[string]float64, key string, value float64) {
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		figures[key], _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4, 64), 64)
	}
}

// get is NaN for what was never recorded.
func get(figures map[string]float64, key string) float64 {
	if value, ok := figures[key]; ok {
		return value
	}
	return math.NaN()
}
