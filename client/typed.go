package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Codec turns values into the bytes that are cached, and back.
type Codec[T any] interface {
	Encode(value T) ([]byte, error)
	Decode(data []byte) (T, error)
}

// JSON is the [Codec] of package encoding/json.
type JSON[T any] struct{}

// Encode implements [Codec].
func (JSON[T]) Encode(value T) ([]byte, error) { return json.Marshal(value) }

// Decode implements [Codec].
func (JSON[T]) Decode(data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

// Typed is a view of a [Client] whose values have type T.
type Typed[T any] struct {
	client *Client
	codec  Codec[T]
}

// NewTyped returns a view of c that uses codec.
func NewTyped[T any](c *Client, codec Codec[T]) *Typed[T] { return &Typed[T]{c, codec} }

// Get is [Client.Get], decoded.
func (t *Typed[T]) Get(ctx context.Context, key string) (value T, err error) {
	data, err := t.client.Get(ctx, key)
	if err != nil {
		return value, err
	}
	return t.decode(key, data)
}

// MGet is [Client.MGet], decoded. A key that is missing has no entry.
func (t *Typed[T]) MGet(ctx context.Context, keys ...string) (map[string]T, error) {
	data, err := t.client.MGet(ctx, keys...)
	if err != nil {
		return nil, err
	}
	values := make(map[string]T, len(keys))
	for i, key := range keys {
		if data[i] == nil {
			continue
		}
		if values[key], err = t.decode(key, data[i]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Set is [Client.Set], encoded.
func (t *Typed[T]) Set(ctx context.Context, key string, value T, ttl time.Duration) error {
	data, err := t.encode(key, value)
	if err != nil {
		return err
	}
	return t.client.Set(ctx, key, data, ttl)
}

// GetOrLoad is [Client.GetOrLoad]. Every caller, the loading one too, gets a
// value of its own that has been through the codec. A cached value that cannot be
// decoded, as after a change of T, is loaded again.
func (t *Typed[T]) GetOrLoad(
	ctx context.Context, key string, ttl time.Duration,
	load func(ctx context.Context) (T, error), options ...LoadOption,
) (value T, err error) {
	if load == nil {
		return value, errNoLoader
	}
	encoded := func(ctx context.Context) ([]byte, error) {
		loaded, err := load(ctx)
		if err != nil {
			return nil, err
		}
		return t.encode(key, loaded)
	}
	data, err := t.client.GetOrLoad(ctx, key, ttl, encoded, options...)
	if err != nil {
		return value, err
	}
	if value, err := t.decode(key, data); err == nil {
		return value, nil
	}
	if data, err = t.client.GetOrLoad(ctx, key, ttl, encoded, t.onlyDecodable(options)...); err != nil {
		return value, err
	}
	return t.decode(key, data)
}

// GetOrLoadMany is [Client.GetOrLoadMany], with values as in [Typed.GetOrLoad].
func (t *Typed[T]) GetOrLoadMany(
	ctx context.Context, keys []string, ttl time.Duration,
	load func(ctx context.Context, missing []string) (map[string]T, error), options ...LoadOption,
) (map[string]T, error) {
	if load == nil {
		return nil, errNoLoader
	}
	encoded := func(ctx context.Context, missing []string) (map[string][]byte, error) {
		loaded, loadErr := load(ctx, missing)
		if loadErr != nil && !errors.Is(loadErr, ErrNotFound) {
			return nil, loadErr
		}
		data := make(map[string][]byte, len(loaded))
		for key, value := range loaded {
			var err error
			if data[key], err = t.encode(key, value); err != nil {
				return nil, err
			}
		}
		return data, loadErr
	}
	values := make(map[string]T, len(keys))
	data, err := t.client.GetOrLoadMany(ctx, keys, ttl, encoded, options...)
	undecodable, _ := t.decodeInto(values, data)
	if err != nil || len(undecodable) == 0 {
		return values, err
	}
	data, err = t.client.GetOrLoadMany(ctx, undecodable, ttl, encoded, t.onlyDecodable(options)...)
	_, decodeErr := t.decodeInto(values, data)
	return values, cmp.Or(err, decodeErr)
}

// Invalidate is [Client.Invalidate].
func (t *Typed[T]) Invalidate(ctx context.Context, tag string) error {
	return t.client.Invalidate(ctx, tag)
}

// onlyDecodable is for a second try, since it decodes each value twice.
func (t *Typed[T]) onlyDecodable(options []LoadOption) []LoadOption {
	return append(slices.Clip(options), func(o *loadOptions) {
		o.codec = fmt.Sprintf("%T", t.codec)
		o.decodes = func(data []byte) bool {
			_, err := t.codec.Decode(bytes.Clone(data))
			return err == nil
		}
	})
}

func (t *Typed[T]) decodeInto(values map[string]T, data map[string][]byte) (undecodable []string, last error) {
	for key, encoded := range data {
		if value, err := t.decode(key, encoded); err != nil {
			undecodable, last = append(undecodable, key), err
		} else {
			values[key] = value
		}
	}
	return undecodable, last
}

func (t *Typed[T]) encode(key string, value T) ([]byte, error) {
	data, err := t.codec.Encode(value)
	if err != nil {
		return nil, fmt.Errorf("shoal: encoding %q: %w", key, err)
	}
	return data, nil
}

func (t *Typed[T]) decode(key string, data []byte) (T, error) {
	value, err := t.codec.Decode(data)
	if err != nil {
		err = fmt.Errorf("shoal: decoding %q: %w", key, err)
	}
	return value, err
}
