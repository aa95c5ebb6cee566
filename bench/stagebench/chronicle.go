package main

import (
	"bufio"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/chronq/chronq/bench/internal/java"
)

//go:embed java
var javaSources embed.FS

// chronicle is one JVM, which serves all runs so that it stays warm. It answers each line that names a job with a line of figures.
type chronicle struct {
	cmd     *exec.Cmd
	jobs    io.WriteCloser
	answers *bufio.Scanner
}

func startChronicle() (*chronicle, error) {
	sources, err := fs.Sub(javaSources, "java")
	if err != nil {
		return nil, err
	}
	// Chronicle compiles its method writers and readers as it runs, with the JDK's own compiler.
	library := java.ChronicleQueue
	library.Options = slices.Clone(library.Options)
	for _, pkg := range []string{"api", "code", "file", "main", "util"} {
		library.Options = append(library.Options, "--add-opens=jdk.compiler/com.sun.tools.javac."+pkg+"=ALL-UNNAMED")
	}
	program, err := java.Compile(context.Background(), library, sources, "peer.ChronicleStage")
	if err != nil {
		return nil, fmt.Errorf("%w (-java=false leaves Chronicle Queue out)", err)
	}
	fmt.Println(program.Version)
	c := &chronicle{cmd: program.Command(context.Background())}
	c.cmd.Stderr = os.Stderr
	if c.jobs, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = bufio.NewScanner(answers)
	return c, c.cmd.Start()
}

func (c *chronicle) contender(name, job string) contender {
	return contender{name, func(dir string) (figures []float64, err error) {
		if _, err := fmt.Fprintln(c.jobs, job, *count, dir); err != nil {
			return nil, err
		}
		if !c.answers.Scan() {
			return nil, errors.New("the JVM has ended")
		}
		for field := range strings.FieldsSeq(c.answers.Text()) {
			figure, err := strconv.ParseFloat(field, 64)
			if err != nil {
				return nil, err
			}
			figures = append(figures, figure)
		}
		return figures, nil
	}}
}

func (c *chronicle) stop() error { return errors.Join(c.jobs.Close(), c.cmd.Wait()) }
