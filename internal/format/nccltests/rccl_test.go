package nccltests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	rcclMPIHeader = "numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong\n"
	rcclCSV       = rcclMPIHeader + `0,"AllReduce",2,4,2,4,1000000,"float","sum",0,100.500000,9.950249,18.656716,"0"
0,"AllReduce",2,4,2,4,1000000,"float","sum",1,125.000000,8.000000,15.000000,"N/A"
`
	rcclShape  = `{"numCycle":0, "name":"AllReduce", "nodes":2, "ranks":4, "ranksPerNode":2, "gpusPerRank":4, "size":1000000, "type":"float", "redop":"sum", `
	rcclFirst  = rcclShape + `"inPlace":0, "time":100.500000, "algBw":9.950249, "busBw":18.656716, "wrong":"0"}`
	rcclSecond = rcclShape + `"inPlace":1, "time":125.000000, "algBw":8.000000, "busBw":15.000000, "wrong":"N/A"}`
	rcclList   = "[\n" + rcclFirst + ",\n" + rcclSecond + "\n]\n"
)

func TestRCCLResults(t *testing.T) {
	for name, text := range map[string]string{
		"CSV":             rcclCSV,
		"older CSV":       strings.ReplaceAll(rcclCSV, ",", ", "),
		"a mended header": strings.Replace(rcclCSV, "ranks,", "nodes,ranks,", 1),
		"German Excel":    "Results\r\n" + strings.NewReplacer(",", ";", ".", ",", `"`, "", "\n", "\r\n").Replace(rcclCSV),
		"JSON":            rcclList,
		"older JSON":      rcclFirst + "\n" + rcclSecond + "\n",
	} {
		assert.True(t, IsRCCLResults([]byte(text)), name)
		test := one(t, text)
		assert.Equal(t, "2x16 [1000000 100.5 false 0] [1000000 125 true -1]", spell(test), name)
		named, _ := test.Named()
		assert.Equal(t, nccl.AllReduce, named, name)

		joined, _, err := Read("f", strings.NewReader(strings.TrimPrefix(text, "Results")+strings.TrimPrefix(text, "Results")))
		require.NoError(t, err, name)
		assert.True(t, len(joined) == 2 || name == "older JSON", name)
	}
}

func TestTheShapeOfRCCLResults(t *testing.T) {
	const plainHeader = "numCycle,collective,gpus,size,type,redop,inplace,time,algbw,busbw,#wrong\n"
	for text, want := range map[string]struct {
		nccl.Shape
		untold bool
	}{
		plainHeader + "0,AllReduce,8,1000000,float,sum,0,100,10,17.5,0":             {nccl.Shape{Nodes: 1, Ranks: 8}, false},
		rcclMPIHeader + "0,AllReduce,1,1,1,8,1000000,float,sum,0,100,10,17.5,0":     {nccl.Shape{Nodes: 1, Ranks: 8}, false},
		rcclMPIHeader + "0,AllReduce,1,8,8,1,1000000,float,sum,0,100,10,17.5,0":     {nccl.Shape{Nodes: 1, Ranks: 8}, true},
		rcclMPIHeader + "0,AllReduce,1,32,32,1,1000000,float,sum,0,100,10,19.375,0": {nccl.Shape{Ranks: 32}, true},
		rcclMPIHeader + "0,AllReduce,8,32,4,1,1000000,float,sum,0,100,10,15,0":      {nccl.Shape{Ranks: 4}, true},
	} {
		test := one(t, text)
		assert.Equal(t, want.Shape, test.Shape, text)
		assert.Equal(t, want.untold, test.HostsUntold, text)
	}
}

func TestBadRCCLResults(t *testing.T) {
	for text, want := range map[string]string{
		rcclCSV + "0,AllReduce,2,4,2,4,8,float":         "f:4: the row's cells do not fit the header",
		strings.Replace(rcclCSV, "125.000", "12x.", 1):  "f:3: ",
		rcclFirst + "\n" + rcclSecond[:50]:              "f:2: the JSON is not rccl-tests', or is cut short",
		strings.ReplaceAll(rcclList, `"ranks"`, `"no"`): "f:2: the result names no collective, or no number of GPUs",
	} {
		_, _, err := Read("f", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}
