package matrix

const (
	// searchSteps bounds one lint, which can otherwise take exponential time.
	searchSteps = 100_000_000
	// What it costs, in steps, to evaluate a test and to classify a device.
	testSteps, factsSteps = 200, 2000
)

// search looks for values of a space's variables. It chooses one variable at a time. When
// a choice fails, it skips every further value for which the tests at fault would say the same.
type search struct {
	*space
	choices []choice
	// chosen lists the variables that have a value.
	chosen []int
}

type choice struct {
	value int64
	// since is the least value for which all that has been blamed stays as it is.
	since int64
}

// A goal judges the values so far. With Maybe, it names the variable to choose next.
// With No, it has blamed all that its answer rests on.
type goal func() (Truth, int)

// find reports whether some values meet all of the goals. It also says so when the steps run out.
func (s *search) find(goals ...goal) bool {
	s.grow()
	for _, g := range goals {
		truth, variable := g()
		switch {
		case s.exhausted():
			return true
		case truth == No:
			return false
		case truth == Maybe:
			return s.choose(variable, goals)
		}
	}
	return true
}

// grow makes room for the variables of the latest formulas.
func (s *search) grow() {
	for len(s.choices) < len(s.usual) {
		s.choices = append(s.choices, choice{value: unset})
	}
}

func (s *search) choose(variable int, goals []goal) bool {
	s.chosen = append(s.chosen, variable)
	defer func() { s.choices[variable].value, s.chosen = unset, s.chosen[:len(s.chosen)-1] }()
	// From the top, since a value that no rule names is the likeliest to escape them all.
	value := int64(unnamed)
	if variable == classVariable {
		value = int64(len(s.classes) - 1)
	}
	for ; value >= 0; value = s.choices[variable].since - 1 {
		s.choices[variable] = choice{value: value}
		if s.find(goals...) {
			return true
		}
	}
	return false
}

// mayHold is false if a device class alone rules a formula out.
func (s *search) mayHold(f *formula, class int) bool {
	s.grow()
	s.choices[classVariable].value = int64(class)
	truth, _ := s.eval(f, false)
	s.choices[classVariable].value = unset
	return truth != No
}

// meets is the goal that a formula holds.
func (s *search) meets(f *formula) goal {
	return func() (Truth, int) {
		truth, variable := s.eval(f, false)
		if truth == No {
			s.blame(f, No)
		}
		return truth, variable
	}
}

// value gives a variable's. With assume, one that is unset has its usual value.
func (s *search) value(variable int, assume bool) int64 {
	if value := s.choices[variable].value; value != unset || !assume {
		return value
	}
	return s.usual[variable]
}

// eval also names, for Maybe, a variable that keeps the formula open.
func (s *search) eval(f *formula, assume bool) (Truth, int) {
	if !s.spend(1) {
		return Yes, 0
	}
	if f.op == opTest {
		value := s.value(f.variable, assume)
		if value == unset {
			return Maybe, f.variable
		}
		holds, _ := f.at(value)
		return truthOf(holds), 0
	}
	truth, open := truthOf(f.op == opAll), 0
	for _, kid := range f.kids {
		switch t, variable := s.eval(kid, assume); {
		case t == truthOf(f.op == opAny):
			return t, 0
		case t == Maybe && truth != Maybe:
			truth, open = Maybe, variable
		}
	}
	return truth, open
}

// blame notes how far each variable can fall while a formula keeps the truth that it has.
func (s *search) blame(f *formula, truth Truth) {
	switch {
	case !s.spend(1):
	case f.op == opTest:
		_, since := f.at(s.choices[f.variable].value)
		s.blameSince(f.variable, since)
	case truth == truthOf(f.op == opAll):
		for _, kid := range f.kids {
			s.blame(kid, truth)
		}
	default:
		for _, kid := range f.kids {
			if t, _ := s.eval(kid, false); t == truth {
				s.blame(kid, truth)
				return
			}
		}
	}
}

func (s *search) blameSince(variable int, since int64) {
	s.choices[variable].since = max(s.choices[variable].since, since)
}
