package sim

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/client"
)

// This file checks what docs/client.md promises of the Go client. listeners.go has its subscriptions.

const (
	scanPause = 400 * time.Millisecond
	// heatingGets make a key hot in the client.
	heatingGets = 20
)

var (
	// forgeRefusal appends, and then says that it has not.
	forgeRefusal = client.NewScript("return redis.error_reply('TRYAGAIN length ' .. redis.call('APPEND', KEYS[1], ARGV[1]))")
	// countUndeclared declares one key of a slot, and writes another.
	countUndeclared = client.NewScript("return redis.call('INCR', ARGV[1])")
)

// newGoClient gives the client its seeds by name. By address, it could not find a cluster whose every host has moved.
func (w *world) newGoClient(options client.Options) (*client.Client, error) {
	byName := map[string]*machine{}
	for _, m := range w.machines() {
		name := fmt.Sprintf("%s:%d", m.name, m.port)
		byName[name], options.Addrs = m, append(options.Addrs, name)
	}
	options.Dial = func(ctx context.Context, _, addr string) (net.Conn, error) {
		if m := byName[addr]; m != nil {
			addr = m.addr()
		}
		return w.clients.Dial(ctx, nil, addr)
	}
	return client.New(options)
}

// goClient keeps no local copies, which are allowed to lag.
func (w *world) goClient(changes ...func(*client.Options)) (*client.Client, error) {
	options := client.Options{Timeout: 4 * timeout, DisableLocalCopies: true}
	for _, change := range changes {
		change(&options)
	}
	return w.newGoClient(options)
}

// useGoClient is a client with all of its own retries, whose errors must tell the truth too.
func (l *workload) useGoClient() {
	c, err := l.newGoClient(client.Options{Timeout: 4 * timeout})
	if err != nil {
		l.fail(err)
		return
	}
	defer c.Close()
	var callers sync.WaitGroup
	defer callers.Wait()
	for _, caller := range []func(*client.Client){l.scanKeys, l.readOwnWrites, l.listen} {
		callers.Go(func() { caller(c) })
	}
	for l.pause(writePause) {
		key, op := l.next()
		h := l.histories[key]
		op.call, op.client = time.Now(), "the Go client"
		send := sendPlainly
		if op.name == "APPEND" {
			send = []func(*client.Client, string, operation) (string, error){sendPlainly, appendByScript, appendByWatch}[l.random.IntN(3)]
		}
		if op.reply, err = send(c, h.key, op); err != nil && !errors.Is(err, client.ErrUnknownOutcome) {
			err = errorReply("TRYAGAIN " + err.Error()) // every other error means that it was not applied
		}
		l.fail(h.record(op, err))
	}
}

func sendPlainly(c *client.Client, key string, op operation) (string, error) {
	reply, err := c.Do(context.Background(), op.command(key)...)
	text, _ := reply.Text() // null is ""
	return text, err
}

// appendByScript is an APPEND only if the client sends it once, and hands over the script's own error.
func appendByScript(c *client.Client, key string, op operation) (string, error) {
	_, err := c.Eval(context.Background(), forgeRefusal, []string{key}, op.value)
	reply, _ := errors.AsType[client.ServerError](err)
	if _, length, ran := strings.Cut(string(reply), "TRYAGAIN length "); ran {
		return length, nil
	}
	return "", err
}

// appendByWatch is an APPEND only if nothing comes between its read and its write.
func appendByWatch(c *client.Client, key string, op operation) (length string, err error) {
	ctx := context.Background()
	_, err = c.Watch(ctx, []string{key}, func(tx *client.Tx) error {
		value, err := tx.Get(ctx, key)
		if err != nil && !errors.Is(err, client.ErrMiss) {
			return err
		}
		time.Sleep(writePause) // for other writers, and for faults
		length = strconv.Itoa(len(value) + len(op.value))
		tx.Queue("SET", key, string(value)+op.value)
		return nil
	})
	return length, err
}

// scanKeys checks that a scan yields each key that had been written before it began. No client deletes one.
func (l *workload) scanKeys(c *client.Client) {
	for l.pause(scanPause) {
		missing := map[string]bool{}
		for _, h := range l.histories {
			if h.written() {
				missing[h.key] = true
			}
		}
		for key, err := range c.Scan(l.ctx, "k*") {
			if delete(missing, key); err != nil {
				clear(missing)
			}
		}
		for key := range missing {
			l.failUnlessExcused(fmt.Errorf("%w: a scan missed key %s", ErrClientPromise, key))
		}
	}
}

// readOwnWrites has a script write a hot key that it does not declare, and reads that at once.
func (l *workload) readOwnWrites(c *client.Client) {
	declared := l.histories[0].key
	hot := "{" + declared + "}own"
	for l.pause(scanPause) {
		for n := 0; n < heatingGets && l.ctx.Err() == nil; n++ {
			_, _ = c.Get(l.ctx, hot)
		}
		reply, _ := c.Eval(l.ctx, countUndeclared, []string{declared}, hot)
		written, err := reply.Int()
		if err != nil {
			continue
		}
		value, err := c.Get(l.ctx, hot)
		if read, _ := strconv.ParseInt(string(value), 10, 64); read < written && (err == nil || errors.Is(err, client.ErrMiss)) {
			l.failUnlessExcused(fmt.Errorf("%w: it read %d just after its own script wrote %d", ErrClientPromise, read, written))
		}
	}
}

// failUnlessExcused leaves it to the audit, which knows whether the round may have lost keys.
func (w *world) failUnlessExcused(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.round.unlessExcused = append(w.round.unlessExcused, fmt.Errorf("%w, at %s s", err, w.clock(time.Now())))
}
