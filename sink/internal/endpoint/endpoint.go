// Package endpoint reads the URL of a message broker. A URL may hold a password, so no error here quotes it.
package endpoint

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Broker is a parsed scheme://[user[:password]@]host[:port][,host[:port]...]/name.
type Broker struct {
	Scheme string
	User   *url.Userinfo // nil if the URL has none
	Hosts  []string      // each with its port
	Name   string        // a topic, subject or stream; may be empty
}

var errSyntax = errors.New("the URL is not of the form scheme://[user:password@]host[:port]/name; " +
	"percent-encode any of / ? # @ % in a password or name")

// Parse reads raw. The schemes that it accepts are the keys of defaultPorts.
func Parse(raw string, defaultPorts map[string]int) (Broker, error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	b := Broker{Scheme: strings.ToLower(scheme)}
	port, ok := defaultPorts[b.Scheme]
	if !ok {
		return Broker{}, fmt.Errorf("the URL must start with %s://", strings.Join(slices.Sorted(maps.Keys(defaultPorts)), ":// or "))
	}
	// NATS's own tools repeat the scheme in a list of servers.
	authority, path, _ := strings.Cut(strings.ReplaceAll(rest, ","+scheme+"://", ","), "/")
	// An @ in the path is most likely the end of a password that has a slash in it.
	if strings.ContainsAny(rest, "?#") || strings.Contains(path, "@") {
		return Broker{}, errSyntax
	}
	var err error
	if b.Name, err = url.PathUnescape(path); err != nil {
		return Broker{}, errSyntax
	}
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		u, err := url.Parse("//" + authority[:at] + "@host")
		if err != nil {
			return Broker{}, errSyntax
		}
		b.User, authority = u.User, authority[at+1:]
	}
	for host := range strings.SplitSeq(authority, ",") {
		u, err := url.Parse("//" + host)
		if err != nil || u.Hostname() == "" {
			return Broker{}, errSyntax
		}
		if u.Port() == "" {
			host = net.JoinHostPort(u.Hostname(), strconv.Itoa(port))
		} else if n, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || n == 0 {
			return Broker{}, errors.New("the URL's port must be from 1 to 65535")
		}
		b.Hosts = append(b.Hosts, host)
	}
	return b, nil
}

// String returns the URL without its user and password.
func (b Broker) String() string {
	return b.Scheme + "://" + strings.Join(b.Hosts, ",") + (&url.URL{Path: "/" + b.Name}).EscapedPath()
}
