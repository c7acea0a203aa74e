package rdb_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol/rdb"
)

func sample(t testing.TB, name string) []byte {
	file, err := os.ReadFile(filepath.Join("testdata", name+".rdb"))
	require.NoError(t, err)
	return file
}

// reader's buffer is tiny, so that everything is cut by its ends somewhere.
func reader(file []byte) *rdb.Reader {
	return rdb.NewReader(bufio.NewReaderSize(bytes.NewReader(file), 17))
}

// unchecked ends the body of a payload with Redis 8.8's version, and no checksum.
func unchecked(body string) []byte { return append([]byte(body), 14, 0, 0, 0, 0, 0, 0, 0, 0, 0) }

func uncheckedFile(items string) []byte {
	return append([]byte("REDIS0014"+items+"\xff"), make([]byte, 8)...)
}

func valueOf(elements ...rdb.Element) rdb.Elements {
	return func(yield func(*rdb.Element, error) bool) {
		for _, e := range elements {
			if !yield(&e, nil) {
				return
			}
		}
	}
}

// short writes a run of one letter as that and its length.
func short(text []byte) string {
	if len(text) > 20 && bytes.Count(text, text[:1]) == len(text) {
		return fmt.Sprintf("%c*%d", text[0], len(text))
	}
	return string(text)
}

// describe leaves out what differs between servers: the order of an unordered value, and times that the clock gave.
func describe(t rdb.Type, value rdb.Elements) (string, error) {
	var words []string
	var text []byte
	for e, err := range value {
		switch {
		case err != nil:
			return "", err
		case t == rdb.String:
			text = append(text, e.Value...)
		case t == rdb.Stream:
			words = append(words, describePart(e))
		case t == rdb.SortedSet:
			words = append(words, fmt.Sprint(short(e.Value), "=", e.Score))
		case t == rdb.Hash:
			words = append(words, strings.TrimSuffix(fmt.Sprintf("%s=%s@%d", e.Name, short(e.Value), e.Deadline), "@0"))
		default:
			words = append(words, short(e.Value))
		}
	}
	if t != rdb.List && t != rdb.Stream {
		slices.Sort(words)
	}
	return t.String() + " " + short(text) + strings.Join(words, " "), nil
}

func describePart(e *rdb.Element) string {
	switch e.Part {
	case rdb.StreamEntry:
		var fields []string
		for _, text := range e.Fields {
			fields = append(fields, short(text))
		}
		return fmt.Sprintf("%s%v%v", strings.Repeat("|", int(e.Count)), e.ID, fields)
	case rdb.StreamInfo:
		return fmt.Sprintf("last%v deleted%v added:%d", e.ID, e.MaxDeleted, e.Count)
	case rdb.Group:
		return fmt.Sprintf("group:%s%v read:%d", e.Name, e.ID, e.Count)
	case rdb.Pending:
		return fmt.Sprintf("pending%v@%d*%d", e.ID, e.Time, e.Count)
	case rdb.Idempotency:
		return fmt.Sprintf("idempotency:%d,%d,%d,%d", e.Seconds, e.MaxSize, e.Count, e.Duplicates)
	case rdb.Consumer, rdb.Producer:
		return string(e.Name) + ":"
	case rdb.Nacked:
		return fmt.Sprint("nacked", e.ID)
	}
	return fmt.Sprint(string(e.Name), e.ID)
}

func describePayload(payload []byte) (string, error) {
	t, value, err := rdb.ParsePayload(payload)
	if err != nil {
		return "", err
	}
	return describe(t, value)
}

// A way reads the value of the last key.
type way func(r *rdb.Reader, e *rdb.Entry) (string, error)

func byElements(r *rdb.Reader, e *rdb.Entry) (string, error) { return describe(e.Type, r.Elements()) }

func byPayload(r *rdb.Reader, _ *rdb.Entry) (string, error) {
	payload, _, err := r.Payload(nil, 1<<30)
	if err != nil {
		return "", err
	}
	return describePayload(payload)
}

func steppingOver(*rdb.Reader, *rdb.Entry) (string, error) { return "", nil }

// contents describes a file's keys and libraries.
func contents(r *rdb.Reader, read way) (map[string]string, error) {
	found := map[string]string{}
	for {
		e, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return found, err
		case e.Kind == rdb.Aux:
		case e.Kind == rdb.Library:
			found["library"], _, _ = strings.Cut(string(e.Text), "\n")
		case e.Type == rdb.Other:
			found[string(e.Name)] = e.TypeName
		default:
			name := strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%d/%s@%d", e.Database, e.Name, e.Deadline), "0/"), "@0")
			if found[name], err = read(r, e); err != nil {
				return found, err
			}
		}
	}
}
