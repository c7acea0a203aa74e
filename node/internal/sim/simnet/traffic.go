package simnet

// Traffic is what one Endpoint has sent to another. Bytes leave out the headers of IP, TCP and UDP.
type Traffic struct{ Dials, Bytes int }

// Count returns the Traffic while during runs, by the names of sender and receiver.
func (n *Network) Count(during func()) map[[2]string]*Traffic {
	counted := map[[2]string]*Traffic{}
	n.change(func() { n.traffic = counted })
	defer n.change(func() { n.traffic = nil })
	during()
	return counted
}

// note needs mu.
func (n *Network) note(from, to *Endpoint, more Traffic) {
	if n.traffic == nil {
		return
	}
	path := [2]string{from.name, to.name}
	if n.traffic[path] == nil {
		n.traffic[path] = new(Traffic)
	}
	n.traffic[path].Dials += more.Dials
	n.traffic[path].Bytes += more.Bytes
}
