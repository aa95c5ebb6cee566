// Package java builds the harness in src for each Java peer.
package java

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed src
var sources embed.FS

// library is where a peer's jars come from, and how it runs fastest.
type library struct {
	profile string   // in pom.xml; or else
	jars    []string // as Debian installs them
	options []string
}

var (
	aeron = library{profile: "aeron-all", options: []string{"-Dagrona.disable.bounds.checks=true"}}

	libraries = map[string]library{
		"AeronPeer":       aeron,
		"AeronPackedPeer": aeron,
		"ChronicleQueuePeer": {profile: "chronicle-queue", options: []string{
			"-Djvm.resource.tracing=false", "-Ddisable.single.threaded.check=true",
			"-Dchronicle.analytics.disable=true", "-Dchronicle.announcer.disable=true", "-Dslf4j.internal.verbosity=ERROR",
		}},
		"IndexedChroniclePeer": {jars: []string{
			"/usr/share/java/openhft-chronicle-3.6.0.jar", "/usr/share/java/openhft-lang.jar",
			"/usr/share/java/slf4j-api.jar", "/usr/share/java/slf4j-nop.jar",
		}},
	}

	// The peers reach into these packages of the JDK.
	opened = []string{"java.lang", "java.lang.reflect", "java.io", "java.nio", "java.util", "java.util.zip", "sun.nio.ch", "jdk.internal.misc", "jdk.internal.ref"}
)

// Peer is a harness that is ready to run.
type Peer struct {
	Args    []string // the command line of its worker
	Version string   // its main jar and the JVM
}

// Build resolves and compiles the peer with the given class, keeping the result under cache.
func Build(ctx context.Context, class, cache string) (Peer, error) {
	lib := libraries[class]
	dir, err := unpack(cache, class)
	if err != nil {
		return Peer{}, err
	}
	jars, err := lib.resolve(ctx, dir)
	if err != nil {
		return Peer{}, err
	}
	classPath := strings.Join(append(slices.Clone(jars), dir), string(os.PathListSeparator))
	if _, err := os.Stat(filepath.Join(dir, "Worker.class")); err != nil {
		if _, err := run(ctx, dir, "javac", "-proc:none", "-cp", classPath, class+".java", "Worker.java"); err != nil {
			return Peer{}, err
		}
	}
	jvm, err := run(ctx, dir, "java", "--version")
	if err != nil {
		return Peer{}, err
	}
	jvm, _, _ = strings.Cut(jvm, "\n")

	args := append([]string{"java", "-Xms512m", "-Xmx512m", "-XX:+UseParallelGC", "-XX:-UsePerfData"}, lib.options...)
	for _, pkg := range opened {
		args = append(args, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	return Peer{
		Args:    append(args, "-cp", classPath, "Worker", class),
		Version: strings.TrimSuffix(filepath.Base(jars[0]), ".jar") + ", " + jvm,
	}, nil
}

// unpack copies the sources to a directory named after their contents, so that a change builds afresh.
func unpack(cache, class string) (string, error) {
	src, err := fs.Sub(sources, "src")
	if err != nil {
		return "", err
	}
	files, err := fs.ReadDir(src, ".")
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, f := range files {
		text, err := fs.ReadFile(src, f.Name())
		if err != nil {
			return "", err
		}
		sum.Write(text)
	}
	dir := filepath.Join(cache, fmt.Sprintf("%s-%.4x", class, sum.Sum(nil)))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, os.CopyFS(dir, src)
}

func (l library) resolve(ctx context.Context, dir string) ([]string, error) {
	if l.profile == "" {
		if _, err := os.Stat(l.jars[0]); err != nil {
			return nil, fmt.Errorf("install Debian's libopenhft-chronicle-queue-java: %w", err)
		}
		return l.jars, nil
	}
	list := filepath.Join(dir, "classpath")
	if _, err := os.Stat(list); err != nil {
		if _, err := run(ctx, dir, "mvn", "-B", "-q", "-P", l.profile, "-Dmdep.outputFile=classpath",
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"); err != nil {
			return nil, err
		}
	}
	text, err := os.ReadFile(list)
	return strings.Split(string(text), string(os.PathListSeparator)), err
}

func run(ctx context.Context, dir, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.500s", name, err, out)
	}
	return string(out), nil
}
