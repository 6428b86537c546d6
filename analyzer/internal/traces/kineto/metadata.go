package kineto

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
)

// metadata is what one event says of a call.
type metadata struct {
	call          *Call
	seq, external int64
}

// readMetadata reads r.args, as PyTorch's collectives write them. The caller
// sets the metadata's call, once it has completed it.
func (r *Reader) readMetadata(origin Origin) (Call, metadata) {
	c := unknownCall
	m := metadata{seq: Unknown, external: Unknown}
	rank := func(v jsonscan.Value) int32 { return int32(count(v, MaxRanks)) }
	groupID := ""
	for i := range r.args.Len() {
		switch v := r.args.Value(i); string(r.args.Key(i)) {
		case "Collective name":
			c.Collective = r.text(v)
		case "dtype":
			c.DType = r.text(v)
		case "In msg nelems":
			c.In = count(v, maxElements)
		case "Out msg nelems":
			c.Out = count(v, maxElements)
		case "In split size":
			c.InSplits = r.list(v)
		case "Out split size":
			c.OutSplits = r.list(v)
		case "Process Group Name":
			c.Group = r.text(v)
		case "Process Group ID":
			groupID = r.text(v)
		case "Process Group Ranks":
			c.GroupRanks = r.list(v)
		case "Group size":
			c.GroupSize = rank(v)
		case "Global rank start":
			c.RankStart = rank(v)
		case "Global rank stride":
			c.RankStride = rank(v)
		case "Src Rank", "Dst Rank":
			c.Peer = max(c.Peer, rank(v))
		case "Rank":
			c.PeerIndex = rank(v)
		case "Seq":
			m.seq = count(v, maxTime)
		case "External id", "external id":
			m.external = count(v, maxTime)
		}
	}
	c.Group = cmp.Or(c.Group, groupID)
	if c.Collective != "" {
		c.Origin = origin
	}
	if c.Collective != "send" && c.Collective != "recv" {
		c.PeerIndex = Unknown // for any other call it is the caller's own place
	}
	return c, m
}

// outputFirst are the operators that take their output first. The annotation lacks it.
var outputFirst = []string{"c10d::_allgather_base_", "c10d::_reduce_scatter_base_", "c10d::alltoall_base_"}

// readCaller reads r.args, of a CPU event of that kind and name.
func (r *Reader) readCaller(kind int, name []byte) (m metadata, useful bool) {
	c := unknownCall
	switch kind {
	case paramComms:
		c, m = r.readMetadata(FromCPUEvent)
		useful = c.Collective != "" && c.Collective != "wait"
	case annotation:
		r.readAnnotation(&c, r.shareText(name[len("nccl:"):]))
		useful = true
	case operator:
		if !slices.Contains(outputFirst, string(name)) {
			break
		}
		if tensors := r.readInputs(); len(tensors) >= 2 {
			c.Out = tensors[0].elements
			c.In = tensors[1].elements
			c.DType = tensors[1].dtype
			useful = true
		}
	}
	if useful {
		m.call = r.share(&c)
	}
	return m, useful
}

// recordedNames are the collectives that PyTorch annotates under one name and
// records under another.
var recordedNames = map[string]string{
	"all_reduce": "allreduce", "all_reduce_barrier": "barrier", "_all_gather_base": "_allgather_base",
}

var pointToPoint = regexp.MustCompile(`^(send|recv) \d+(?:->|<-)(\d{1,6})$`)

func (r *Reader) readAnnotation(c *Call, name string) {
	c.Collective = name
	c.Origin = FromAnnotation
	if recorded, ok := recordedNames[name]; ok {
		c.Collective = recorded
	} else if m := pointToPoint.FindStringSubmatch(name); m != nil {
		peer, _ := strconv.ParseInt(m[2], 10, 32) // six digits
		c.Collective = m[1]
		c.PeerIndex = int32(peer)
	}
	for i, t := range r.readInputs() {
		if i == 0 {
			c.In = 0
			c.DType = t.dtype
		}
		if t.dtype != c.DType || c.In+t.elements > maxElements {
			c.In = Unknown
			c.DType = ""
			return
		}
		c.In += t.elements
	}
}

type tensor struct {
	dtype    string
	elements int64
}

// readInputs lists an operator's tensors, if shapes were recorded.
func (r *Reader) readInputs() (tensors []tensor) {
	dims := r.args.Get("Input Dims")
	if dims == nil {
		dims = r.args.Get("Input dims")
	}
	types := slices.Collect(r.args.Get("Input type").Elements())
	for i, shape := range slices.Collect(dims.Elements()) {
		if i >= len(types) {
			break
		}
		t := tensor{scalarType(r.text(types[i])), 1}
		for dim := range shape.Elements() {
			n := count(dim, maxElements)
			if n == Unknown || n > 0 && t.elements > maxElements/n {
				return nil
			}
			t.elements *= n
		}
		if t.dtype != "" {
			tensors = append(tensors, t)
		}
	}
	return tensors
}
