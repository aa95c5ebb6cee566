package follow

// event is the kernel's word that a file was written, or that a name in a directory has changed.
type event struct {
	watch    int
	name     string
	overflow bool // events were dropped
}

// watcher passes on the kernel's events. They are only hints, so its failures are ignored: the next scan finds the same.
type watcher struct {
	notifier *notifier // nil if there is none to be had
	events   chan []event
	done     chan struct{}
	families map[int]*family // by the watch on one of their files
	dirs     map[int]string
}

func newWatcher() *watcher {
	w := &watcher{events: make(chan []event), done: make(chan struct{}), families: map[int]*family{}}
	if w.notifier, _ = newNotifier(); w.notifier != nil {
		go w.listen()
	}
	return w
}

func (w *watcher) listen() {
	for buf := make([]byte, 64<<10); ; {
		events, err := w.notifier.read(buf)
		if err != nil {
			return
		}
		select {
		case w.events <- events:
		case <-w.done:
			return
		}
	}
}

func (w *watcher) watchFile(l *logFile) {
	if w.notifier == nil {
		return
	}
	if watch, err := w.notifier.watchFile(l.file); err == nil {
		l.watch, w.families[watch] = watch, l.family
	}
}

func (w *watcher) unwatchFile(l *logFile) {
	if l.watch != 0 {
		w.notifier.unwatch(l.watch)
		delete(w.families, l.watch)
		l.watch = 0
	}
}

// watchDirs watches these directories and no others. Asking again for a watch is harmless, and catches a directory that was replaced.
func (w *watcher) watchDirs(dirs map[string][]string) {
	if w.notifier == nil {
		return
	}
	old := w.dirs
	w.dirs = make(map[int]string, len(dirs))
	for dir := range dirs {
		if watch, err := w.notifier.watchDir(dir); err == nil {
			w.dirs[watch] = dir
			delete(old, watch)
		}
	}
	for watch := range old {
		w.notifier.unwatch(watch)
	}
}

func (w *watcher) close() {
	if close(w.done); w.notifier != nil {
		go w.notifier.close() // it waits some 10 ms in the kernel, which the queue's last sync need not
	}
}
