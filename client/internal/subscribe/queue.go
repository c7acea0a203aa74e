package subscribe

import "slices"

const (
	// maxQueued bounds the memory of the messages that wait for a subscriber.
	maxQueued = 32 << 20
	// overhead is what a message is charged besides its text.
	overhead = 128
)

// Message is a message, or a gap in those of a topic.
type Message struct {
	Topic   string // the channel or pattern that was subscribed to
	Channel string // empty for a gap
	Payload []byte
	Gap     bool
}

func (m *Message) size() int { return overhead + len(m.Topic) + len(m.Channel) + len(m.Payload) }

// queue holds what the subscriber has yet to receive. It does no I/O and no locking.
type queue struct {
	items []*Message
	size  int
	// lastGap has the topics whose last item is a gap. That stands for any later loss too, so gaps need no limit.
	lastGap map[string]*Message
}

// add turns a message that finds no room into a gap.
func (q *queue) add(m Message) {
	if len(q.items) > 0 && q.size+m.size() > maxQueued {
		q.addGap(m.Topic)
		return
	}
	delete(q.lastGap, m.Topic)
	q.push(&m)
}

func (q *queue) addGap(topic string) {
	if q.lastGap[topic] != nil {
		return
	}
	if q.lastGap == nil {
		q.lastGap = map[string]*Message{}
	}
	q.lastGap[topic] = &Message{Topic: topic, Gap: true}
	q.push(q.lastGap[topic])
}

func (q *queue) push(m *Message) { q.items, q.size = append(q.items, m), q.size+m.size() }

// drop takes out the messages and gaps of some topics.
func (q *queue) drop(unwanted func(topic string) bool) {
	q.items = slices.DeleteFunc(q.items, func(m *Message) bool {
		if !unwanted(m.Topic) {
			return false
		}
		q.size -= m.size()
		delete(q.lastGap, m.Topic)
		return true
	})
}

// take returns nil if the queue is empty.
func (q *queue) take() *Message {
	if len(q.items) == 0 {
		return nil
	}
	m := q.items[0]
	q.items[0], q.items, q.size = nil, q.items[1:], q.size-m.size()
	if q.lastGap[m.Topic] == m {
		delete(q.lastGap, m.Topic)
	}
	return m
}
