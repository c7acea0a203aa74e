package config

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// OutputLimit says when a client that does not read is disconnected. A size of 0 is no limit.
type OutputLimit struct {
	Hard, Soft int64
	SoftFor    time.Duration
}

// OutputLimits is client-output-buffer-limit. Replica has no effect, since replicas are not clients.
type OutputLimits struct{ Normal, Replica, PubSub OutputLimit }

// complaint is an error in Redis's words.
type complaint string

func (c complaint) Error() string { return string(c) }

func outputLimits() value {
	return value{
		list: true,
		set:  func(c *Config, text string) error { return c.OutputLimits.parse(text) },
		get: func(c *Config) string {
			l := c.OutputLimits
			return fmt.Sprintf("normal %v slave %v pubsub %v", l.Normal, l.Replica, l.PubSub)
		},
	}
}

func (l OutputLimit) String() string {
	return fmt.Sprintf("%d %d %d", l.Hard, l.Soft, l.SoftFor/time.Second)
}

// parse changes the classes that text names.
func (l *OutputLimits) parse(text string) error {
	classes := map[string]*OutputLimit{"normal": &l.Normal, "replica": &l.Replica, "slave": &l.Replica, "pubsub": &l.PubSub}
	words := strings.Fields(strings.ToLower(text))
	if len(words) == 0 || len(words)%4 != 0 {
		return complaint("Wrong number of arguments in buffer limit configuration.")
	}
	for group := range slices.Chunk(words, 4) {
		limit := classes[group[0]]
		hard, hardErr := parseSize(group[1], 0)
		soft, softErr := parseSize(group[2], 0)
		seconds, secondsErr := parseInteger(group[3], 0, math.MaxInt32)
		switch {
		case limit == nil:
			return complaint("Invalid client class specified in buffer limit configuration.")
		case hardErr != nil || softErr != nil || secondsErr != nil:
			return complaint("Error in hard, soft or soft_seconds setting in buffer limit configuration.")
		}
		*limit = OutputLimit{hard, soft, time.Duration(seconds) * time.Second}
	}
	return nil
}
