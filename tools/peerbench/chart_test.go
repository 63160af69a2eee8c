package main

import (
	"encoding/xml"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const twoPeers = `{"model":"a<b.gguf","n_prompt":512,"ours":{"tokens_per_second":{"median":300}},` +
	`"peer":{"name":"one","tokens_per_second":{"median":100}},"ratio":{"min":2.5,"median":3,"max":3.5}}
{"model":"a<b.gguf","n_prompt":512,"peer":{"name":"two","tokens_per_second":{"median":200}},"ratio":{"min":1,"median":1.5,"max":2}}
{"model":"c.gguf","start":true,"ours":{"tokens_per_second":{"median":4}},` +
	`"peer":{"name":"two","model":"d.gguf","tokens_per_second":{"median":8}},"ratio":{"min":0.5,"median":0.5,"max":0.5}}
`

func TestBarsAreAsLongAsTheirRatios(t *testing.T) {
	results, err := parseResults([]byte("\ufeff" + strings.ReplaceAll(twoPeers, "\n", "\r\n")))
	require.NoError(t, err)
	var svg struct {
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(chart(results)), &svg))
	assert.Subset(t, svg.Texts, []string{"a<b", "c against d", "3.00", "4×"})
	const unit = float64(chartWidth-labelWidth-valueWidth) / 4
	for i, bar := range svg.Rects[len(svg.Rects)-3:] {
		width, err := strconv.ParseFloat(bar.Width, 64)
		require.NoError(t, err)
		assert.InDelta(t, unit*results[i].Ratio.Median, width, 0.06, "widths have one decimal")
	}
}

func TestATableHasARowForEachTest(t *testing.T) {
	results, err := parseResults([]byte(twoPeers))
	require.NoError(t, err)
	lines := strings.Split(markdown(results), "\n")
	require.Len(t, lines, 5)
	assert.Contains(t, lines[2], "| prefill 512 | 300.0 | 3.00 (2.50–3.50) | 1.50 (1.00–2.00) |")
	assert.Contains(t, lines[3], "| c against d | start to first token | 250 ms | | 0.50 (0.50–0.50) |")
}

func FuzzResults(f *testing.F) {
	f.Add([]byte(twoPeers))
	f.Fuzz(func(t *testing.T, text []byte) {
		if results, err := parseResults(text); err == nil {
			assert.True(t, strings.HasSuffix(chart(results), "</svg>\n"))
			assert.NotEmpty(t, markdown(results))
		}
	})
}
