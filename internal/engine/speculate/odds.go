package speculate

import "math"

const (
	// Confidences fall into grades, by their logarithmic odds. The last grade is for all of them together.
	grades, anyGrade = 14, 13
	// A model's record of a grade reaches some hundred guesses back, and a reply's some seven.
	modelMemory, replyMemory = 0.99, 0.85
	// A drafter's own confidence counts as so many guesses in the model's record, and that record as so many in a reply's.
	confidenceWeight, modelWeight = 2, 8
	// mostTrusted bounds a confidence that nothing has borne out yet, and untried is the chance of a drafter that has not been asked.
	mostTrusted, untried = 0.8, 0.6
)

// odds is a drafter's record in each grade, with the older guesses fading.
type odds [grades]struct{ right, all float64 }

func gradeOf(confidence float64) int {
	return int(min(max(math.Round(2*math.Log(confidence/(1-confidence)))+4, 0), anyGrade-1))
}

func (o *odds) add(grade int, right bool, memory float64) {
	for _, g := range [...]int{grade, anyGrade} {
		o[g].right, o[g].all = o[g].right*memory, o[g].all*memory+1
		if right {
			o[g].right++
		}
	}
}

// chance is the share that were right, had there been some more at a prior chance.
func (o *odds) chance(grade int, prior, weight float64) float64 {
	return (o[grade].right + prior*weight) / (o[grade].all + weight)
}
