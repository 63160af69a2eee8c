package hub

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longestWait covers a whole window of the hub's rate limits, which is five minutes.
const longestWait = 6 * time.Minute

var quotaField = regexp.MustCompile(`;\s*([rt])\s*=\s*(\d+)`)

// untilReset reads a header such as RateLimit: "api";r=0;t=55, which says that no requests remain for 55 seconds. It is 0 if some do.
func untilReset(header http.Header) (wait time.Duration) {
	for quota := range strings.SplitSeq(strings.Join(header.Values("Ratelimit"), ","), ",") {
		fields := map[string]string{}
		for _, m := range quotaField.FindAllStringSubmatch(quota, -1) {
			fields[m[1]] = m[2]
		}
		if fields["r"] == "0" && fields["t"] != "" {
			// The seconds are rounded, and a request that comes too early is wasted.
			wait = max(wait, seconds(fields["t"])+time.Second)
		}
	}
	return wait
}

// retryAfter reads that header, which has seconds or a date. A date is by the server's clock.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	then, err := http.ParseTime(value)
	if err != nil {
		return seconds(value)
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(0, then.Sub(now))
}

// seconds is 0 for what is no number, and very long for one that is too large.
func seconds(text string) time.Duration {
	n, _ := strconv.ParseUint(text, 10, 31)
	return time.Duration(n) * time.Second
}

// noteQuota holds back the next request if this one for a file was the last that the hub allows.
// Its list of files has a quota apart, and is asked for only once.
func (c *client) noteQuota(resp *http.Response, req *http.Request) {
	if wait := untilReset(resp.Header); wait > 0 && resp.StatusCode < http.StatusBadRequest && strings.Contains(req.URL.Path, "/resolve/") {
		c.resumeAt.Store(new(time.Now().Add(wait)))
	}
}

func (c *client) awaitQuota(ctx context.Context) error {
	at := c.resumeAt.Load()
	if at == nil {
		return nil
	}
	defer c.resumeAt.CompareAndSwap(at, nil)
	return c.obey(ctx, time.Until(*at), c.limitReached())
}

func (c *client) limitReached() error {
	if c.token == "" {
		return fmt.Errorf("the rate limit of %s is reached (HF_TOKEN raises it)", c.endpoint.Host)
	}
	return fmt.Errorf("the rate limit of %s is reached", c.endpoint.Host)
}

// obey waits for as long as the hub asked, and says so once, however many requests wait.
func (c *client) obey(ctx context.Context, wait time.Duration, reason error) error {
	if wait <= 0 {
		return nil
	}
	if wait > longestWait {
		return &refusalError{fmt.Sprintf("%v; try again in %v", reason, wait.Round(time.Second))}
	}
	if told := c.toldUntil.Load(); (told == nil || time.Now().After(*told)) && c.toldUntil.CompareAndSwap(told, new(time.Now().Add(wait))) {
		c.warn(fmt.Sprintf("%v; waiting %v", reason, wait.Round(time.Second)))
	}
	return c.sleep(ctx, wait)
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
