package geo

import (
	"math"
	"slices"
)

// A score interleaves two coordinates of scoreStep bits each: the latitude in the
// even bits and the longitude in the odd ones. Clients see scores, so this is fixed.
const (
	scoreStep = 26
	maxLon    = 180
	maxLat    = 85.05112878 // where the Mercator map ends

	earthRadius = 6372797.560856 // in metres, as are all distances here
	halfEquator = 20037726.37
)

type point struct{ lon, lat float64 }

func (p point) valid() bool { return math.Abs(p.lon) <= maxLon && math.Abs(p.lat) <= maxLat }

// A cell is one of the 2^step by 2^step parts of the map, counted from the south-west.
type cell struct {
	x, y uint32
	step int
}

// index returns which of 2^step equal parts of [-most, most] holds a coordinate.
func index(coordinate, most float64, step int) uint32 {
	return uint32(math.Ldexp((coordinate+most)/(2*most), step))
}

// edge returns the coordinate at which a part begins.
func edge(index uint32, most float64, step int) float64 {
	return float64(math.Ldexp(float64(index), -step)*(2*most)) - most
}

func cellAround(p point, step int) cell {
	return cell{index(p.lon, maxLon, step), index(p.lat, maxLat, step), step}
}

func (c cell) bits() (bits uint64) {
	for i := range c.step + 1 { // the very edge of the map takes one more bit
		bits |= uint64(c.y>>i&1)<<(2*i) | uint64(c.x>>i&1)<<(2*i+1)
	}
	return bits
}

// scores returns the range [low, high) of the scores in a cell.
func (c cell) scores() (low, high float64) {
	bits, shift := c.bits(), 2*(scoreStep-c.step)
	return float64(bits << shift), float64((bits + 1) << shift)
}

func (c cell) southWest() point { return point{edge(c.x, maxLon, c.step), edge(c.y, maxLat, c.step)} }

func (c cell) northEast() point { return cell{c.x + 1, c.y + 1, c.step}.southWest() }

// beside returns a neighbour. The map wraps around.
func (c cell) beside(east, north int) cell {
	mask := uint32(1)<<c.step - 1
	if east != 0 {
		c.x = (c.x + uint32(east)) & mask
	}
	if north != 0 {
		c.y = (c.y + uint32(north)) & mask
	}
	return c
}

func scoreOf(p point) float64 { return float64(cellAround(p, scoreStep).bits()) }

// evenBits packs bits 0, 2, 4 and so on.
func evenBits(n uint64) uint32 {
	n &= 0x5555555555555555
	n = (n | n>>1) & 0x3333333333333333
	n = (n | n>>2) & 0x0f0f0f0f0f0f0f0f
	n = (n | n>>4) & 0x00ff00ff00ff00ff
	n = (n | n>>8) & 0x0000ffff0000ffff
	return uint32(n | n>>16)
}

// pointOf returns the middle of the cell that a score stands for.
func pointOf(score float64) point {
	bits := uint64(score)
	c := cell{evenBits(bits >> 1), evenBits(bits), scoreStep}
	low, high := c.southWest(), c.northEast()
	return point{min((low.lon+high.lon)/2, maxLon), min((low.lat+high.lat)/2, maxLat)}
}

// geohash returns the standard 11 letters, in which latitudes reach the poles.
func (p point) geohash() (text [11]byte) {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	bits := cell{index(p.lon, maxLon, scoreStep), index(p.lat, 90, scoreStep), scoreStep}.bits()
	for i := range 10 {
		text[i] = alphabet[bits>>(2*scoreStep-5*(i+1))&31]
	}
	text[10] = alphabet[0] // a score has too few bits for it
	return text
}

const radian = math.Pi / 180

func meridianDistance(a, b point) float64 {
	return earthRadius * math.Abs(float64(b.lat*radian)-float64(a.lat*radian))
}

// distance follows a great circle, by the haversine formula.
func distance(a, b point) float64 {
	across := math.Sin((float64(b.lon*radian) - float64(a.lon*radian)) / 2)
	if across == 0 {
		return meridianDistance(a, b)
	}
	latA, latB := float64(a.lat*radian), float64(b.lat*radian)
	along := math.Sin((latB - latA) / 2)
	return 2 * earthRadius * math.Asin(math.Sqrt(min(along*along+math.Cos(latA)*math.Cos(latB)*across*across, 1)))
}

// An area is a circle or a box around a point.
type area struct {
	centre     point
	box        bool
	wide, high float64 // from the centre to the sides; both the radius for a circle
}

// reach returns the distance of a point from the centre, and whether it lies inside.
func (a *area) reach(p point) (float64, bool) {
	if a.box && (meridianDistance(p, a.centre) > a.high || distance(p, point{a.centre.lon, p.lat}) > a.wide) {
		return 0, false
	}
	d := distance(a.centre, p)
	return d, a.box || d <= a.wide
}

// corners returns the coordinates between which the area lies. They may be off the map.
func (a *area) corners() (southWest, northEast point) {
	lon, lat := a.centre.lon, a.centre.lat
	dLat := a.high / earthRadius / radian
	widest := math.Abs(lat) + dLat
	dLon := a.wide / earthRadius / math.Cos(widest*radian) / radian
	return point{lon - dLon, lat - dLat}, point{lon + dLon, lat + dLat}
}

// step returns the size of cell of which about nine cover the area.
func (a *area) step() int {
	radius := a.wide
	if a.box {
		radius = math.Hypot(a.wide, a.high)
	}
	if radius == 0 {
		return scoreStep
	}
	if math.Abs(a.centre.lat)+a.high/earthRadius/radian >= 90 {
		return 1 // around a pole it takes in every longitude
	}
	step := -1
	for ; radius < halfEquator; radius *= 2 {
		step++
	}
	for _, lat := range [...]float64{66, 80} { // cells narrow toward the poles
		if math.Abs(a.centre.lat) > lat {
			step--
		}
	}
	return min(max(step, 1), scoreStep)
}

// searchOrder is the order of cells, and so of unsorted results, that Redis has.
var searchOrder = [...]struct{ east, north int }{{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}}

// cells returns the cell around the centre, and those of its neighbours that the area touches.
func (a *area) cells() (cells []cell) {
	low, high := a.corners()
	c := cellAround(a.centre, a.step())
	from, to := c.beside(-1, -1).southWest(), c.beside(1, 1).northEast()
	if c.step > 1 && (from.lon > low.lon || from.lat > low.lat || to.lon < high.lon || to.lat < high.lat) {
		c = cellAround(a.centre, c.step-1)
	}
	from, to = c.southWest(), c.northEast()
	for _, d := range searchOrder {
		untouched := d.east < 0 && from.lon < low.lon || d.east > 0 && to.lon > high.lon ||
			d.north < 0 && from.lat < low.lat || d.north > 0 && to.lat > high.lat
		if next := c.beside(d.east, d.north); (c.step == 1 || !untouched) && !slices.Contains(cells, next) {
			cells = append(cells, next)
		}
	}
	return cells
}
