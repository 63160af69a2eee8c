package hub

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// transientError is a failure of the network or the server that may not recur.
type transientError struct {
	err      error
	wait     time.Duration // the pause that the server asked for
	advanced bool          // the attempt got further than any before it
}

func (e *transientError) Error() string { return e.err.Error() }
func (e *transientError) Unwrap() error { return e.err }

// refusalError is an answer that asking again will not change.
type refusalError struct{ message string }

func (e *refusalError) Error() string { return e.message }

// UnfitError is the refusal of a model that has not been downloaded.
type UnfitError struct{ error }

func (e *UnfitError) Unwrap() error { return e.error }

// rewordedError is an error with another message.
type rewordedError struct {
	err     error
	message string
}

func (e rewordedError) Error() string { return e.message }
func (e rewordedError) Unwrap() error { return e.err }

func (c *client) unreachable(err error) error {
	// A storage URL is signed, and so does not belong in a message.
	var withURL *url.Error
	if errors.As(err, &withURL) {
		err = withURL.Err
	}
	return &transientError{err: fmt.Errorf("the connection to %s failed: %w", c.endpoint.Host, err)}
}

// checkStatus turns an answer that is not the one asked for into advice.
func (c *client) checkStatus(resp *http.Response) error {
	code := resp.StatusCode
	if code < http.StatusMultipleChoices ||
		code < http.StatusBadRequest && resp.Request.Method == http.MethodHead && resp.Header.Get("X-Linked-Size") != "" {
		return nil
	}
	status := fmt.Sprintf("%s answered %d %s", resp.Request.URL.Host, code, http.StatusText(code))
	if code == http.StatusTooManyRequests {
		return &transientError{err: c.limitReached(), wait: max(untilReset(resp.Header), retryAfter(resp.Header))}
	}
	if code >= http.StatusInternalServerError || code == http.StatusRequestTimeout {
		return &transientError{err: errors.New(status), wait: retryAfter(resp.Header)}
	}
	page := c.endpoint.JoinPath(c.repo).Redacted()
	switch {
	case !c.isEndpoint(resp.Request.URL):
		status += ": the hub keeps its files there; check that no proxy or firewall blocks it"
	case resp.Header.Get("X-Error-Code") == "GatedRepo":
		status += ": the model is gated; accept its terms at " + page + " and set HF_TOKEN to a token of that account"
	case resp.Header.Get("X-Error-Code") == "RevisionNotFound":
		status += ": the repository has no such branch, tag or commit; see " + page + "/tree/main"
	case code == http.StatusUnauthorized && c.token == "":
		status += ": the repository is private or does not exist; check its name, or set HF_TOKEN"
	case code == http.StatusUnauthorized:
		status += ": the token was not accepted; check HF_TOKEN or the saved token, and the repository's name"
	case code == http.StatusForbidden:
		status += ": access is denied; ask for it at " + page + ", and check that HF_TOKEN may read the repository"
	case code == http.StatusNotFound:
		status += ": there is no such repository, revision or file; check the name, and HF_TOKEN if it is private"
	}
	return &refusalError{status}
}
