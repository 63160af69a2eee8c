package plugin

import (
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
)

// Architecture is one family of models.
type Architecture interface {
	// Name is the family's general.architecture in GGUF.
	Name() string
	// Load checks a file's metadata and tensors, and reads no weights.
	Load(file *File) (Network, error)
}

// Network is one model of a family.
type Network interface {
	// Facts describes the model. The caller fills in WeightTypes.
	Facts() capabilities.Model
	// Build adds the plain forward pass to g and returns the logits, or what [graph.Graph.Output] does.
	Build(g *graph.Graph) *graph.Value
}

// Chatter is a Network that knows how to prompt a model whose file has no chat template.
type Chatter interface {
	// ChatTemplate is in Jinja.
	ChatTemplate() string
}

// Encoder is a Network that embeds or ranks texts, as its facts' Purpose says. It builds through [graph.Graph.Summarise].
type Encoder interface {
	Encoding() Encoding
}

// Encoding is what is done to texts before an [Encoder]'s graph, and to rows after it.
type Encoding struct {
	// Prompts go before texts. DefaultPrompt is the name of one, or empty.
	Prompts       map[string]string
	DefaultPrompt string
	// Lowercase is for texts, Normalize gives a vector a length of 1, and Sigmoid is for a score.
	Lowercase, Normalize, Sigmoid bool
}

// Importer is an Architecture that also reads Hugging Face folders.
type Importer interface {
	// ModelTypes lists the values of model_type in config.json that it reads.
	ModelTypes() []string
	// Import presents a folder's config.json and tensors under GGUF's keys, names
	// and row order. The caller has made the vectors F32, and adds the tokenizer.
	Import(config []byte, tensors []*graph.Weight) (*File, error)
}

// AdapterImporter is an Architecture that also reads PEFT's folders, for a model from any kind of file.
type AdapterImporter interface {
	// ImportFactors presents the factors of one matrix under GGUF's name and order, as Import does the matrix. Up has the matrix's
	// name, before and after. The factors are the family's to change, and become several if the matrix does.
	ImportFactors(file *File, model Network, f graph.LowRank) ([]graph.LowRank, error)
}

// File is a model in GGUF's terms, whatever it was read from.
type File struct {
	Metadata Metadata
	Weights  []*graph.Weight
	// Reshape, if not nil, marks a miniature, which the self-check runs on: Metadata
	// has smaller sizes than Weights. It gives a weight the shape that those call for.
	// A family that ignores it refuses the file, and is checked at full size, which is slower.
	Reshape func(w *graph.Weight, shape []int) (*graph.Weight, error)
}

// Metadata maps GGUF keys to values: a sized integer, float32, float64, bool or
// string, or a slice of one of these.
type Metadata map[string]any
