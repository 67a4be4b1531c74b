package structs

// RegisterDrivers replaces what is stored for each plugin. A driver that has only its
// Plugin removes that. Attachments and mounts that exist stay as they are.
type RegisterDrivers struct {
	Drivers []Driver `json:"drivers" level:"2,always"`
}

func (c *RegisterDrivers) validate() error { return validateEach(c.Drivers, (*Driver).Validate) }
