package msccl

import "slices"

// replicate makes n copies of the program, each moving its own n-th of the data.
//
// A copy's share of a range has to be contiguous. Where the collective treats
// all chunks alike, copy j simply gets the j-th n-th of each buffer. Elsewhere a
// chunk's place is its meaning, so each range is cut in n where it lies. That is
// sound only if any two ranges are equal or disjoint, which align sees to.
func (d *draft) replicate(n int) {
	alike := d.contract().is(AllReduce, Broadcast, ReduceToRoot)
	if !alike {
		d.align()
	}
	channels := d.channels()
	for gpu, blocks := range d.gpus {
		sizes := d.sizes(gpu)
		d.gpus[gpu] = nil
		for j := range n {
			for _, block := range cloneBlocks(blocks) {
				block.channel += j * channels
				for _, s := range block.steps {
					for _, c := range s.ranges() {
						if alike {
							c.Offset += j * sizes[c.Buffer.index()]
						} else {
							c.Offset = c.Offset*n + j*c.Count
						}
					}
				}
				d.gpus[gpu] = append(d.gpus[gpu], block)
			}
		}
	}
	d.Chunks *= n
}

func cloneBlocks(blocks []*draftBlock) (clones []*draftBlock) {
	for id, block := range blocks {
		block.id = id
		clone := &draftBlock{send: block.send, recv: block.recv, channel: block.channel}
		for i, s := range block.steps {
			s.index = i
			step := *s
			step.block = clone
			clone.steps = append(clone.steps, &step)
		}
		clones = append(clones, clone)
	}
	for _, clone := range clones {
		for _, s := range clone.steps {
			originals := s.after
			s.after = nil
			for _, on := range originals {
				s.after = append(s.after, clones[on.block.id].steps[on.index])
			}
		}
	}
	return clones
}

// align splits steps until no range starts or ends inside another. A cut in one
// range is also a cut in those that its data comes from and goes to.
func (d *draft) align() {
	type cell struct{ gpu, number int }
	maps := make([]cellMap, len(d.gpus))
	for gpu := range maps {
		maps[gpu] = d.cells(gpu, d.sizes(gpu))
	}
	at := func(c *Chunk, i int) cell { return cell{c.GPU, maps[c.GPU].first(*c) + i} }
	routes, cuts := d.routes(), map[cell]bool{}
	for _, route := range routes {
		for _, c := range route {
			cuts[at(c, 0)], cuts[at(c, c.Count)] = true, true
		}
	}
	for known := 0; known != len(cuts); {
		known = len(cuts)
		for _, route := range routes {
			for i := 1; i < route[0].Count; i++ {
				if slices.ContainsFunc(route, func(c *Chunk) bool { return cuts[at(c, i)] }) {
					for _, c := range route {
						cuts[at(c, i)] = true
					}
				}
			}
		}
	}
	d.split(func(s *draftStep, i int) bool { return cuts[at(s.ranges()[0], i)] })
}

// routes groups the ranges that must be cut alike: those of one step, and of a
// send, the steps that forward it and the one that receives it last.
func (d *draft) routes() (routes [][]*Chunk) {
	receivers := map[connection][]*draftStep{}
	for gpu, blocks := range d.gpus {
		for _, block := range blocks {
			for _, s := range block.steps {
				if c := (connection{block.recv, gpu, block.channel}); s.kind.action().has(receives) {
					receivers[c] = append(receivers[c], s)
				}
			}
		}
	}
	next := map[*draftStep]*draftStep{}
	var starts []*draftStep
	for gpu, blocks := range d.gpus {
		for _, block := range blocks {
			waiting := receivers[connection{gpu, block.send, block.channel}]
			for _, s := range block.steps {
				if s.kind.action().has(sends) {
					next[s], waiting = waiting[0], waiting[1:]
				}
				if !s.kind.action().has(receives) {
					starts = append(starts, s)
				}
			}
		}
	}
	for _, s := range starts {
		var route []*Chunk
		for ; s != nil; s = next[s] {
			route = append(route, s.ranges()...)
		}
		routes = append(routes, route)
	}
	return routes
}
