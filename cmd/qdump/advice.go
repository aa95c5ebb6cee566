package main

// advice says what to do about err, which came from working on the queue in dir.
func advice(err error, dir string) string {
	return ""
}
