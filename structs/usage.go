package structs

// Usage counts what holds a volume. The zero value is an unused volume.
type Usage struct {
	Writers, Readers int
	// Nodes counts attachments, whatever their state.
	Nodes int

	// writableNodes counts the read-write attachments, and claimsByMode the claims that
	// hold each row of modeRules.
	writableNodes int
	claimsByMode  [len(modeRules)]int32
}

// CountClaim adds a claim to the counts, or with n = -1 takes it out.
//
// Hosts don't need this.
func (u *Usage) CountClaim(c *Claim, n int) {
	if c.ReadOnly {
		u.Readers += n
	} else {
		u.Writers += n
	}
	if row := c.Capability.AccessMode.row(); row >= 0 {
		u.claimsByMode[row] += int32(n)
	}
}

// CountAttachment adds an attachment to the counts, or with n = -1 takes it out.
//
// Hosts don't need this.
func (u *Usage) CountAttachment(a *Attachment, n int) {
	u.Nodes += n
	if a.countsAsWritable() {
		u.writableNodes += n
	}
}

// FreeWriters returns how many more writers the held modes admit, or the widest
// declared mode if none is held.
func (u Usage) FreeWriters(spec *VolumeSpec) Limit {
	return spec.MaxWriters.minus(u.Writers).stricterOf(u.free(spec, func(r *modeRule) Limit {
		return r.writers.minus(u.Writers).stricterOf(r.claims.minus(u.claims()))
	}))
}

// FreeReaders is like [Usage.FreeWriters], for readers.
func (u Usage) FreeReaders(spec *VolumeSpec) Limit {
	return spec.MaxReaders.minus(u.Readers).stricterOf(u.free(spec, func(r *modeRule) Limit {
		return r.claims.minus(u.claims())
	}))
}

// free applies under to the modes that count. With no claim, that is whichever declared
// mode leaves the most; otherwise it is whichever held mode leaves the least.
func (u *Usage) free(spec *VolumeSpec, under func(*modeRule) Limit) Limit {
	if u.claims() == 0 {
		widest := none
		for _, c := range spec.Capabilities {
			if row := c.AccessMode.row(); row >= 0 && widest.stricterThan(under(&modeRules[row])) {
				widest = under(&modeRules[row])
			}
		}
		return widest
	}
	var tightest Limit
	for row, held := range u.claimsByMode {
		if held > 0 {
			tightest = tightest.stricterOf(under(&modeRules[row]))
		}
	}
	return tightest
}

// Valid reports whether the counts keep the volume's maximums and the mode of
// every claim.
func (u Usage) Valid(spec *VolumeSpec) bool { return u.checkSharing(spec) == fits }

func (u *Usage) claims() int { return u.Writers + u.Readers }
