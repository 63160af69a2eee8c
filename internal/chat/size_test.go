package chat

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLongConversationsWaitOnlyForThoseOfTheirOwnModel(t *testing.T) {
	v, text := tinyVocabulary(t), strings.Repeat("q", templatingBytes/2)
	long := Request{Count: 1, Message: func(int) RawMessage { return RawMessage{Role: User, Content: text} }}
	synctest.Test(t, func(t *testing.T) {
		admit := func(p *Prompter, admitted chan<- func()) {
			done, err := p.Admit(t.Context(), long, math.MaxInt)
			assert.NoError(t, err)
			admitted <- done
		}
		one, other, admitted := v.prompter(t, ""), v.prompter(t, ""), make(chan func(), 3)
		admit(one, admitted)
		go admit(one, admitted)
		go admit(other, admitted)
		synctest.Wait()
		require.Len(t, admitted, 2)
		(<-admitted)()
		synctest.Wait()
		assert.Len(t, admitted, 2, "the first has made way for the one that waited")
	})
}
