package sim

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A replay draws its times from real measurements, at random. It offers the
// pairs that were measured, and has only the channel counts that were.
type replay struct {
	random *rand.Rand
	curves map[nccl.Setting][]measured // each sorted by size
}

type measured struct {
	bytes  uint64
	micros []float64
}

var replayColumns = []csvfile.Column{
	{Name: "collective", Required: true}, {Name: "size_bytes", Required: true},
	{Name: "algorithm", Required: true}, {Name: "protocol", Required: true}, {Name: "channels", Required: true},
	{Name: "ranks", Required: true}, {Name: "latency_us", Required: true},
}

func readReplay(path string, collective nccl.Collective, ranks int, random *rand.Rand) (*replay, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	defer f.Close()
	t, err := csvfile.NewReader(path, f, csvfile.Layout{Columns: replayColumns})
	if err != nil {
		return nil, err
	}
	r := &replay{random, map[nccl.Setting][]measured{}}
	for t.Next() {
		c, cErr := nccl.ParseCollective(t.Text(0))
		bytes, bytesErr := t.Size(1)
		algorithm, algorithmErr := nccl.ParseAlgorithm(t.Text(2))
		protocol, protocolErr := nccl.ParseProtocol(t.Text(3))
		channels, channelsErr := t.Int(4)
		rowRanks, ranksErr := t.Int(5)
		micros, microsErr := t.Float(6)
		err := cmp.Or(t.Fault(), cErr, bytesErr, algorithmErr, protocolErr, channelsErr, ranksErr, microsErr)
		if err != nil {
			return nil, t.Problem(err)
		}
		if c == collective && rowRanks == ranks && bytes > 0 && micros > 0 {
			pair := nccl.Pair{Algorithm: algorithm, Protocol: protocol}
			r.add(nccl.Setting{Pair: pair, Channels: max(channels, 0)}, bytes, micros)
		}
	}
	costs := r.costs(collective, 1)
	if _, offered := costs.Cheapest(nccl.DefaultPair); !offered {
		cause := "the default and a whole pair were not both measured for " + collective.String() +
			" on " + diag.Count(ranks, "rank")
		err = diag.Problem{File: path, Cause: cause, Cure: "give the output of `nccltune import` for such a sweep"}
	}
	return r, errors.Join(t.Err(), err)
}

func bySize(m measured, bytes uint64) int { return cmp.Compare(m.bytes, bytes) }

func (r *replay) add(s nccl.Setting, bytes uint64, micros float64) {
	i, found := slices.BinarySearchFunc(r.curves[s], bytes, bySize)
	if !found {
		r.curves[s] = slices.Insert(r.curves[s], i, measured{bytes: bytes})
	}
	r.curves[s][i].micros = append(r.curves[s][i].micros, micros)
}

// at interpolates between sizes, stays level below them and grows in proportion above.
func at(curve []measured, bytes uint64, pick func([]float64) float64) float64 {
	i, found := slices.BinarySearchFunc(curve, bytes, bySize)
	switch {
	case found || i == 0:
		return pick(curve[i].micros)
	case i == len(curve):
		return pick(curve[i-1].micros) * float64(bytes) / float64(curve[i-1].bytes)
	}
	share := float64(bytes-curve[i-1].bytes) / float64(curve[i].bytes-curve[i-1].bytes)
	return (1-share)*pick(curve[i-1].micros) + share*pick(curve[i].micros)
}

// costs makes the pair whose times are nearest the default's the cheapest,
// since the measurements do not say what NCCL chose.
func (r *replay) costs(c nccl.Collective, bytes uint64) nccl.Costs {
	costs := nccl.Offer()
	middle := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	for _, p := range c.Pairs() {
		if own, usual := r.curves[nccl.Setting{Pair: p}], r.curves[nccl.DefaultSetting]; own != nil && usual != nil {
			micros := at(usual, bytes, middle)
			costs[p.Algorithm][p.Protocol] = float32(micros * (1 + math.Abs(math.Log(at(own, bytes, middle)/micros))))
		}
	}
	return costs
}

func (r *replay) channels(p nccl.Pair, _ uint64, asked int) int {
	if asked > 0 && r.curves[nccl.Setting{Pair: p, Channels: asked}] != nil {
		return asked
	}
	return nccl.MaxChannels
}

func (r *replay) sample(_ nccl.Collective, bytes uint64, s nccl.Setting, untouched bool) float64 {
	if untouched {
		s = nccl.DefaultSetting
	} else if r.curves[s] == nil {
		s.Channels = 0
	}
	return at(r.curves[s], bytes, func(all []float64) float64 { return all[r.random.IntN(len(all))] })
}
