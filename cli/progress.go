package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/jacquard/jacquard"
)

const (
	// quietTime lets quick work pass without a flicker.
	quietTime = 400 * time.Millisecond
	// logInterval spaces the lines that stand in for a bar in a log.
	logInterval = 5 * time.Second
	// unknownTotal is for work whose end is not in sight.
	unknownTotal = -1
)

// progressBar draws a bar on a terminal, and writes a line now and then elsewhere.
type progressBar struct {
	w        io.Writer
	terminal bool
	task     string
	// next is when the task may next be shown.
	next time.Time
	bar  *progressbar.ProgressBar
	// observe, if not nil, is told of every report, shown or not.
	observe func(task string)
}

func newProgressBar(w io.Writer) *progressBar { return &progressBar{w: w, terminal: isTerminal(w)} }

func (p *progressBar) update(report jacquard.Progress) { p.show(report, true) }

// count shows progress that is not in bytes.
func (p *progressBar) count(task string, done, total int) {
	p.show(jacquard.Progress{Task: task, Done: int64(done), Total: int64(total)}, false)
}

func (p *progressBar) show(report jacquard.Progress, bytes bool) {
	if p.observe != nil {
		p.observe(report.Task)
	}
	now := time.Now()
	if report.Task != p.task {
		p.end()
		p.task, p.next = report.Task, now.Add(quietTime)
	}
	switch {
	case report.Total == 0:
	case report.Total > 0 && report.Done >= report.Total:
		p.end()
	case now.Before(p.next):
	case !p.terminal && report.Total < 0:
		fmt.Fprintf(p.w, "%s: %d\n", report.Task, report.Done)
		p.next = now.Add(logInterval)
	case !p.terminal:
		fmt.Fprintf(p.w, "%s: %d%%\n", report.Task, 100*report.Done/report.Total)
		p.next = now.Add(logInterval)
	default:
		if p.bar == nil {
			p.bar = progressbar.NewOptions64(report.Total,
				progressbar.OptionSetWriter(p.w),
				progressbar.OptionSetDescription(report.Task),
				progressbar.OptionShowBytes(bytes),
				progressbar.OptionShowCount(),
				progressbar.OptionFullWidth(),
				progressbar.OptionThrottle(100*time.Millisecond))
		}
		_ = p.bar.Set64(report.Done) // a bar that cannot be drawn is no reason to stop the work
	}
}

// end takes the bar off the screen.
func (p *progressBar) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	p.task, p.bar = "", nil
}
