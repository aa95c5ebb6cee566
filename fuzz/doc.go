// Package fuzz holds the tests that try to break a queue. docs/durability.md says how to run them at length.
//
// There are four kinds:
//
//   - Fuzz targets feed damaged or forged bytes to the parsers, and damaged queues to every reader.
//   - The model test makes random calls on a queue, and compares each result with a plain slice.
//   - The kill tests run appenders, tailers and trims as child processes, and end them with SIGKILL.
//   - The power-cut tests run in one process. A rig intercepts each system call, and can fail it or
//     simulate a crash there. Under the rig is a disk, simulated or real, that loses what was not
//     synced. A scenario makes random calls, and an oracle knows what must have survived.
package fuzz
