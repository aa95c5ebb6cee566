// Package fields prints typed messages by field, as text or JSON, from the descriptions that their queue holds.
//
// A Catalog reads the descriptions when it meets the first typed message, and again when a message has a tag or a field that it does not know.
package fields

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/typed"
)

// retryAfter is how long a Catalog waits before it asks the queue again for the same missing description.
const retryAfter = time.Second

// Catalog knows the types of one queue. It is safe for concurrent use.
type Catalog struct {
	dir   string
	types atomic.Pointer[map[uint16]*typed.Description]

	mu    sync.Mutex
	asked map[missing]time.Time
	err   error
}

// missing is a tag, or a protobuf field of that tag's type, that a Catalog has no description for.
type missing struct {
	tag    uint16
	number int32
}

// NewCatalog returns a Catalog for the queue in dir. It reads nothing yet.
func NewCatalog(dir string) *Catalog {
	c := &Catalog{dir: dir, asked: map[missing]time.Time{}}
	c.types.Store(&map[uint16]*typed.Description{})
	return c
}

// Err returns why the descriptions could not be read, if they were needed and that failed.
func (c *Catalog) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// TypeOf returns the type of a message, or nil if it is not typed or the queue does not describe it.
func (c *Catalog) TypeOf(msg []byte) *typed.Description {
	tag, _, ok := typed.Split(msg)
	if !ok {
		return nil
	}
	if d := (*c.types.Load())[tag]; d != nil {
		return d
	}
	return c.reload(missing{tag: tag})
}

// reload reads the descriptions, unless it has just done so for the same reason, and returns the one for the tag.
// A writer describes a type before its first message, so one look is enough for a queue that has the description at all.
func (c *Catalog) reload(m missing) *typed.Description {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.asked[m]) > retryAfter {
		var list []typed.Description
		if list, c.err = typed.Descriptions(c.dir); c.err == nil {
			types := map[uint16]*typed.Description{}
			for i := range list {
				types[list[i].Tag] = &list[i]
			}
			c.types.Store(&types)
		}
		c.asked[m] = time.Now()
	}
	return (*c.types.Load())[m.tag]
}

// Append appends a message of type d, which comes from TypeOf. As text, it is the type's name and its fields. As JSON, it is the object of its fields.
// The value of a type with a codec of its own is one field, "value". One that does not fit its description is one field, "malformed".
func (c *Catalog) Append(dst []byte, d *typed.Description, msg []byte, asJSON bool) []byte {
	p := printer{out: dst, json: asJSON, layout: &d.Layout}
	p.message(d.Name, msg[typed.HeaderSize:])
	if p.unknownField != 0 { // a newer writer may have added it
		if newer := c.reload(missing{d.Tag, p.unknownField}); newer != nil && newer != d {
			p = printer{out: p.out[:len(dst)], json: asJSON, layout: &newer.Layout}
			p.message(newer.Name, msg[typed.HeaderSize:])
		}
	}
	return p.out
}

// IsNamed reports whether a name that the user gave means d. It may be d's name in either case, that name without its protobuf package, or d's tag.
func IsNamed(d *typed.Description, name string) bool {
	return strings.EqualFold(name, d.Name) || strings.EqualFold(name, d.Name[strings.LastIndexByte(d.Name, '.')+1:]) || isTag(d.Tag, name)
}

func isTag(tag uint16, name string) bool {
	if name == "" || name[0] > '9' { // the error of ParseUint would be an allocation for each message
		return false
	}
	n, err := strconv.ParseUint(name, 10, 16)
	return err == nil && uint16(n) == tag
}
