package client

import (
	"context"
	"encoding/json"
	"fmt"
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

// Set is [Client.Set], encoded.
func (t *Typed[T]) Set(ctx context.Context, key string, value T, ttl time.Duration) error {
	data, err := t.encode(key, value)
	if err != nil {
		return err
	}
	return t.client.Set(ctx, key, data, ttl)
}

// GetOrLoad is [Client.GetOrLoad]. Every caller, the loading one too, gets a
// value of its own that has been through the codec.
func (t *Typed[T]) GetOrLoad(
	ctx context.Context, key string, ttl time.Duration,
	load func(ctx context.Context) (T, error), options ...LoadOption,
) (value T, err error) {
	data, err := t.client.GetOrLoad(ctx, key, ttl, func(ctx context.Context) ([]byte, error) {
		loaded, err := load(ctx)
		if err != nil {
			return nil, err
		}
		return t.encode(key, loaded)
	}, options...)
	if err != nil {
		return value, err
	}
	return t.decode(key, data)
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
