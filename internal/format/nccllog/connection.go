package nccllog

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// A route without GPUDirect must end where NCCL ends it, or it may be one that was torn before /GDRDMA.
	netRoute = regexp.MustCompile(
		`^(NET|COLLNET)/([^/]+)/(\d+)(\(\d+\))?(?:(/GDRDMA).*|(?:/Shared)?(?:/flush=\w+)?)$`)
	p2pRoute = regexp.MustCompile(
		`^P2P/(IPC|CUMEM|MNNVL|direct pointer|common device|indirect/\d+\[\w+\])(/read)?(?:/CE)?$`)
	shmRoute = regexp.MustCompile(`^(?:SHM/(?:direct|CE)|direct shared memory)`)
)

// readConnection reads "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0/GDRDMA".
func (r *Reader) readConnection(p *Process, at source) {
	ends, route, found := strings.Cut(at.text, "via ")
	if !found {
		return
	}
	c, known := r.connections[route]
	if !known {
		route, _, _ = strings.Cut(route, " comm 0x") // RCCL's addition
		route = r.keep(route)
		c = parseRoute(route)
		if len(r.connections) < maxRemembered {
			r.connections[route] = c
		}
	}
	if c.Transport != "" {
		c.Receive = strings.HasSuffix(ends, "[receive] ")
		p.Connections.add(c, at)
	}
}

// parseRoute gives no transport for a route that is torn.
func parseRoute(route string) Connection {
	if m := netRoute.FindStringSubmatch(route); m != nil {
		return Connection{Transport: Transport(m[1]), Network: m[2], NIC: atoi(m[3]), PXN: m[4] != "", GDR: m[5] != ""}
	}
	m := p2pRoute.FindStringSubmatch(route)
	switch {
	case m != nil && m[1] == "MNNVL":
		return Connection{Transport: MNNVL}
	case m != nil:
		return Connection{Transport: P2P, Read: m[2] != ""}
	case shmRoute.MatchString(route):
		return Connection{Transport: SHM}
	}
	return Connection{}
}

// readLink reads a line of the topology's tree, such as "   + NVL[240.0] - GPU/0-65000".
// A GPU's NVLinks are listed under the PCI link that leads to it.
func (r *Reader) readLink(p *Process, device int, at source) {
	_, rest, found := strings.Cut(at.text, "+")
	kind, rest, _ := strings.Cut(rest, "[")
	bandwidth, rest, _ := strings.Cut(rest, "]")
	to, whole := strings.CutPrefix(rest, " - ")
	to, _, _ = strings.Cut(to, " ")
	var link Link
	switch {
	case !found || !whole:
		return
	case kind == " PCI" && (strings.HasPrefix(to, "GPU/") || strings.HasPrefix(to, "DEV/")):
		if p.printing == nil {
			p.printing = map[int]string{}
		}
		p.printing[device] = r.keep(to)
		return
	case kind == " NVL":
		link = Link{Kind: "NVL", From: p.printing[device], To: r.keep(to)}
	case kind == " NET":
		link = Link{Kind: "NET", To: r.keep(to)}
	default:
		return
	}
	var err error
	if link.GBps, err = strconv.ParseFloat(bandwidth, 64); err == nil && link.GBps > 0 && link.GBps < maxGBps {
		p.Links.add(link, source{line: at.line, text: r.keep(strings.TrimLeft(at.text, " ")), kept: true})
	}
}

// maxGBps is far above any link's bandwidth.
const maxGBps = 1e6
