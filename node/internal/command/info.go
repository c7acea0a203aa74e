package command

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Info collects the lines of a reply to INFO.
type Info struct {
	// Proxied says that the caller came by a proxy port.
	Proxied bool

	text strings.Builder
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// Text adds a field.
func (i *Info) Text(name, value string) {
	i.text.WriteString(oneLine.Replace(name+":"+value) + "\r\n")
}

// Int adds a field that is a count.
func (i *Info) Int(name string, value int64) { i.Text(name, strconv.FormatInt(value, 10)) }

// Size adds a field that is a number of bytes, and the same for people.
func (i *Info) Size(name string, bytes int64) {
	i.Int(name, bytes)
	i.Text(name+"_human", human(bytes))
}

// human writes a size as INFO does.
func human(bytes int64) string {
	const units = "KMGTP"
	for i := len(units); i > 0; i-- {
		if unit := int64(1) << (10 * i); bytes >= unit {
			return fmt.Sprintf("%.2f%c", float64(bytes)/float64(unit), units[i-1])
		}
	}
	return fmt.Sprintf("%dB", bytes)
}

// Bool adds a field that is 1 or 0.
func (i *Info) Bool(name string, value bool) {
	if value {
		i.Int(name, 1)
	} else {
		i.Int(name, 0)
	}
}

// Section is a Family's part of the section of INFO with a title. Write runs outside the gate.
type Section struct {
	Title string
	Write func(*Info)
}

// titles are the sections of INFO in order. Those that are long show only when they are asked for.
var titles = []struct {
	text string
	long bool
}{
	{text: "Server"}, {text: "Clients"}, {text: "Memory"}, {text: "Persistence"}, {text: "Stats"}, {text: "Replication"},
	{text: "CPU"}, {text: "Hotkeys"}, {text: "Leases"}, {text: "Commandstats", long: true}, {text: "Errorstats"},
	{text: "Latencystats", long: true}, {text: "Cluster"}, {text: "Keyspace"},
}

// InfoText returns what INFO says, given the same arguments.
func (t *Table) InfoText(words ...string) string { return t.InfoTextFor(false, words...) }

// InfoTextFor is InfoText for a caller that may have come by a proxy port.
func (t *Table) InfoTextFor(proxied bool, words ...string) string {
	asked := func(word string) bool {
		return slices.ContainsFunc(words, func(given string) bool { return strings.EqualFold(given, word) })
	}
	all, usual := asked("all") || asked("everything"), len(words) == 0 || asked("default")
	report := Info{Proxied: proxied}
	for _, title := range titles {
		if all || asked(title.text) || usual && !title.long {
			t.writeSection(&report, title.text)
		}
	}
	return report.text.String()
}

func (t *Table) writeSection(report *Info, title string) {
	if report.text.Len() > 0 {
		report.text.WriteString("\r\n")
	}
	report.text.WriteString("# " + title + "\r\n")
	for _, family := range t.families {
		for _, section := range family.Info {
			if section.Title == title {
				section.Write(report)
			}
		}
	}
}
