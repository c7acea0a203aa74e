package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// Browser is one tab of a headless Chromium. It speaks the DevTools protocol over a pipe, so it opens no port.
// The tests need seven of the protocol's methods; the Go libraries for it would have CI compile them all.
type Browser struct {
	t        T
	requests *os.File
	pipe     *os.File
	replies  *json.Decoder
	session  string
	lastID   int
	// Errors has what the pages have thrown.
	Errors []string
}

// StartBrowser starts a browser that reaches nothing but 127.0.0.1.
func StartBrowser(t T) *Browser {
	t.Helper()
	argv := []string{
		Tool(t, "chromium"), "--headless", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(), "--hide-scrollbars",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-extensions", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "about:blank",
	}
	if os.Geteuid() == 0 {
		argv = append(argv, "--no-sandbox") // it does not start as root otherwise
	}
	itsInput, requests, err := os.Pipe()
	Must(t, err)
	replies, itsOutput, err := os.Pipe()
	Must(t, err)
	process := spawn(t, &output{}, nil, argv, itsInput, itsOutput)
	itsInput.Close()
	itsOutput.Close()
	t.Cleanup(func() {
		defer process.Kill()
		requests.Close() // upon which it quits, and takes its children along
		replies.Close()
		process.Wait()
	})
	b := &Browser{t: t, requests: requests, pipe: replies, replies: json.NewDecoder(nulAsSpace{replies})}
	tab := call[struct{ TargetID string }](b, "Target.createTarget", `{"url": "about:blank"}`)
	b.session = call[struct{ SessionID string }](b, "Target.attachToTarget", `{"targetId": %q, "flatten": true}`, tab.TargetID).SessionID
	call[struct{}](b, "Runtime.enable", `{}`)
	return b
}

// nulAsSpace turns the protocol's separators into JSON's.
type nulAsSpace struct{ io.Reader }

func (r nulAsSpace) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, strings.ReplaceAll(string(p[:n]), "\x00", " "))
	return n, err
}

// call calls a method, whose parameters are formatted as by Sprintf, and waits for the result.
func call[Result any](b *Browser, method, params string, args ...any) (result Result) {
	b.t.Helper()
	b.lastID++
	_, err := fmt.Fprintf(b.requests, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", b.lastID, b.session, method, fmt.Sprintf(params, args...))
	Must(b.t, err)
	Must(b.t, b.pipe.SetReadDeadline(time.Now().Add(2*WaitLimit)))
	for {
		var message struct {
			ID                    int
			Method                string
			Params, Result, Error json.RawMessage
		}
		Must(b.t, b.replies.Decode(&message))
		switch {
		case message.Method == "Runtime.exceptionThrown":
			b.Errors = append(b.Errors, string(message.Params))
		case message.ID != b.lastID:
		case message.Error != nil:
			b.t.Fatalf("%s: %s", method, message.Error)
		default:
			Must(b.t, json.Unmarshal(message.Result, &result))
			return result
		}
	}
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	call[struct{}](b, "Page.navigate", `{"url": %q}`, url)
}

// Resize gives the window a size, in CSS pixels.
func (b *Browser) Resize(width, height int) {
	b.t.Helper()
	call[struct{}](b, "Emulation.setDeviceMetricsOverride", `{"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}`, width, height)
}

// Eval returns the value of a JavaScript expression as text, which is empty if it throws.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	quoted, _ := json.Marshal("String(" + expression + ")") // any text has a JSON form
	return call[struct{ Result struct{ Value string } }](b, "Runtime.evaluate", `{"expression": %s}`, quoted).Result.Value
}

// Text returns the text that shows in the first element that a CSS selector matches.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return b.Eval(fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

// WaitText waits until Text contains want, and returns it.
func (b *Browser) WaitText(selector, want string) (text string) {
	b.t.Helper()
	Wait(b.t, fmt.Sprintf("%s to show %q", selector, want), func() error {
		if text = b.Text(selector); !strings.Contains(text, want) {
			time.Sleep(10 * pollInterval) // each look costs the browser a layout
			return fmt.Errorf("it shows %q, and the page has thrown %v", text, b.Errors)
		}
		return nil
	})
	return text
}

// Screenshot returns the window as a PNG.
func (b *Browser) Screenshot() []byte {
	b.t.Helper()
	return call[struct{ Data []byte }](b, "Page.captureScreenshot", `{}`).Data
}
