package store

// The old names of WakeFile and WakeWord, until the appender uses the new ones.
type (
	Bells = WakeFile
	Bell  = WakeWord
)

// OpenBells is OpenWakeFile.
func (d *Dir) OpenBells(create bool) (*Bells, error) { return d.OpenWakeFile(create) }

// MuteBell is UnsharedWakeWord.
func MuteBell() Bell { return UnsharedWakeWord() }

// Ring is Wake.
func (w WakeWord) Ring() { w.Wake() }
