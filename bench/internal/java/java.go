// Package java compiles and runs the Java programs that measure chronq's peers.
//
// A Library says where a peer's jars come from. Compile builds any directory of
// Java sources against it, so each benchmark keeps its Java beside its Go.
// Harness builds the sources in src, which speak the protocol of package worker.
package java

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed src
var harness embed.FS

//go:embed pom.xml
var pom []byte

// Library says where a peer's jars come from, and which JVM options make it fastest.
type Library struct {
	Profile string   // a profile in pom.xml, whose jars Maven fetches; or else
	Jars    []string // the jars that a Debian package installs
	Options []string
}

// The libraries of the peers.
var (
	Aeron          = Library{Profile: "aeron-all", Options: []string{"-Dagrona.disable.bounds.checks=true"}}
	ChronicleQueue = Library{Profile: "chronicle-queue", Options: []string{
		"-Djvm.resource.tracing=false", "-Ddisable.single.threaded.check=true",
		"-Dchronicle.analytics.disable=true", "-Dchronicle.announcer.disable=true", "-Dslf4j.internal.verbosity=ERROR",
	}}
	Chronicle3 = Library{Jars: []string{
		"/usr/share/java/openhft-chronicle-3.6.0.jar", "/usr/share/java/openhft-lang.jar",
		"/usr/share/java/slf4j-api.jar", "/usr/share/java/slf4j-nop.jar",
	}}
)

// harnessLibraries gives the library of each Peer class in src.
var harnessLibraries = map[string]Library{
	"AeronPeer":            Aeron,
	"AeronPackedPeer":      Aeron,
	"ChronicleQueuePeer":   ChronicleQueue,
	"IndexedChroniclePeer": Chronicle3,
}

// The peers reach into these packages of the JDK.
var opened = []string{"java.lang", "java.lang.reflect", "java.io", "java.nio", "java.util", "java.util.zip", "sun.nio.ch", "jdk.internal.misc", "jdk.internal.ref"}

// Program is a compiled Java program.
type Program struct {
	Args    []string // its command line
	Version string   // names the library's main jar and the JVM
}

// Command returns a command that runs the program with the given arguments.
func (p Program) Command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, p.Args[0], slices.Concat(p.Args[1:], args)...)
}

// Harness compiles the worker for the given Peer class of src.
func Harness(ctx context.Context, class string) (Program, error) {
	sources, err := fs.Sub(harness, "src")
	if err != nil {
		return Program{}, err
	}
	p, err := Compile(ctx, harnessLibraries[class], sources, "Worker", class)
	p.Args = append(p.Args, class)
	return p, err
}

// Compile builds the class main, and any others named, from the files at the
// top of sources. If there is a pom.xml among them, it replaces this package's.
// The result stays in the user's cache directory until the sources change.
func Compile(ctx context.Context, lib Library, sources fs.FS, main string, others ...string) (Program, error) {
	classes := append([]string{main}, others...)
	dir, err := cacheDir(sources, fmt.Sprint(lib, classes))
	if err != nil {
		return Program{}, err
	}
	if _, err := os.Stat(dir); err != nil {
		if err := build(ctx, lib, sources, classes, dir); err != nil {
			return Program{}, err
		}
	}
	jars, err := lib.jars(dir)
	if err != nil {
		return Program{}, err
	}
	jvm, err := run(ctx, dir, "java", "--version")
	if err != nil {
		return Program{}, err
	}
	jvm, _, _ = strings.Cut(jvm, "\n")

	args := append([]string{"java", "-Xms512m", "-Xmx512m", "-XX:+UseParallelGC", "-XX:-UsePerfData"}, lib.Options...)
	for _, pkg := range opened {
		args = append(args, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	return Program{
		Args:    append(args, "-cp", classPath(jars, dir), main),
		Version: strings.TrimSuffix(filepath.Base(jars[0]), ".jar") + ", " + jvm,
	}, nil
}

// cacheDir names a directory after everything that goes into a build.
func cacheDir(sources fs.FS, settings string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	files, err := fs.ReadDir(sources, ".")
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	sum.Write(append([]byte(settings), pom...))
	for _, f := range files {
		text, err := fs.ReadFile(sources, f.Name())
		if err != nil {
			return "", err
		}
		sum.Write(text)
	}
	return filepath.Join(cache, "chronq-bench", fmt.Sprintf("%.8x", sum.Sum(nil))), nil
}

// build works in a temporary directory and then renames it, so dir is either complete or missing.
func build(ctx context.Context, lib Library, sources fs.FS, classes []string, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "building-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.CopyFS(work, sources); err != nil {
		return err
	}
	if err := lib.fetch(ctx, work); err != nil {
		return err
	}
	jars, err := lib.jars(work)
	if err != nil {
		return err
	}
	args := []string{"-proc:none", "-d", ".", "-cp", classPath(jars, work)}
	for _, class := range classes {
		args = append(args, class[strings.LastIndexByte(class, '.')+1:]+".java") // a class may be in a named package
	}
	if _, err := run(ctx, work, "javac", args...); err != nil {
		return err
	}
	if err := os.Rename(work, dir); !errors.Is(err, fs.ErrExist) { // another process may have built the same
		return err
	}
	return nil
}

// fetch has Maven download the jars, and list them in the file "classpath" in dir.
func (l Library) fetch(ctx context.Context, dir string) error {
	if l.Profile == "" {
		return nil
	}
	path := filepath.Join(dir, "pom.xml")
	if _, err := os.Stat(path); err != nil {
		if err := os.WriteFile(path, pom, 0o644); err != nil {
			return err
		}
	}
	_, err := run(ctx, dir, "mvn", "-B", "-q", "-P", l.Profile, "-Dmdep.outputFile=classpath",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath")
	return err
}

func (l Library) jars(dir string) ([]string, error) {
	if l.Profile == "" {
		if _, err := os.Stat(l.Jars[0]); err != nil {
			return nil, fmt.Errorf("install Debian's libopenhft-chronicle-queue-java: %w", err)
		}
		return l.Jars, nil
	}
	text, err := os.ReadFile(filepath.Join(dir, "classpath"))
	return filepath.SplitList(string(text)), err
}

func classPath(jars []string, dir string) string {
	return strings.Join(append(slices.Clone(jars), dir), string(os.PathListSeparator))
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
