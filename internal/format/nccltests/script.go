package nccltests

import (
	"maps"
	"regexp"
	"strings"
)

// A script is what a sweep's script has printed so far, for the tests to come.
type script struct {
	// lasting variables were exported, or listed with the environment. The others are for the next test only.
	lasting, nextOnly map[string]string
	// exported are the lasting ones that force a setting.
	exported map[string]string
	// heading is the setting that was last announced apart from a command. It may be that of several tests.
	heading map[string]string
	// isHeadingNew says that no test has started since.
	isHeadingNew bool
}

func newScript() script {
	return script{
		lasting: map[string]string{}, nextOnly: map[string]string{},
		exported: map[string]string{}, heading: map[string]string{},
	}
}

// start gives the variables of the test that starts, and the setting of a heading that it shares with an earlier one.
func (s *script) start() (variables, shared map[string]string) {
	variables = maps.Clone(s.lasting)
	maps.Copy(variables, s.nextOnly)
	clear(s.nextOnly)
	if !s.isHeadingNew {
		shared = maps.Clone(s.heading)
	}
	s.isHeadingNew = false
	return variables, shared
}

// endHeading forgets one that was for earlier tests.
func (s *script) endHeading() {
	if s.isHeadingNew {
		return
	}
	for name := range s.heading {
		if s.exported[name] == "" {
			delete(s.lasting, "NCCL_"+name)
		}
	}
	clear(s.heading)
}

// defaultHeading is a short line such as "=== baseline ===".
var defaultHeading = regexp.MustCompile(`(?i)^.{0,30}\b(?:defaults?|baseline|auto|untuned)\b.{0,30}$`)

// isCommand is true of the benchmark's command line, and of whatever a shell traces.
func isCommand(text string) bool {
	return strings.HasPrefix(text, "+") || strings.Contains(text, "_perf") && !strings.HasPrefix(text, "#")
}

// scriptSays takes a line that is neither NCCL's nor the benchmark's.
func (t *textReader) scriptSays(text string) {
	if m := libraryVersion.FindStringSubmatch(text); m != nil {
		t.test.NCCLVersion = keep(m[1])
	}
	if _, names, found := strings.Cut(text, "unset "); found {
		t.unset(names)
	}
	isBetweenTests := t.stage == nothing || t.stage == footerLines
	if len(t.script.heading) > 0 && isBetweenTests && (isCommand(text) || defaultHeading.MatchString(text)) {
		t.script.endHeading()
	}
	variables := announcedIn(text, isBetweenTests)
	if len(variables) == 0 {
		return
	}
	forcing := forcingAmong(variables)
	isExport := strings.Contains(text, "export ") || strings.Contains(text, "declare -x ")
	if len(forcing) > 0 {
		t.announce(text, forcing, isExport)
	}
	isForOne := strings.Contains(text, "_perf") || strings.HasPrefix(text, "#") ||
		len(forcing) > 0 && len(strings.Fields(text)) > 1
	target := t.script.lasting
	if isForOne && !isExport {
		target = t.script.nextOnly
	}
	for _, v := range variables {
		if len(target) < mostVariables {
			target[v.Name] = v.Value
		}
	}
}

// announce takes the setting of the next test.
func (t *textReader) announce(text string, forcing map[string]string, isExport bool) {
	isComment := strings.HasPrefix(text, "#")
	replacesPromised := false
	for name := range forcing {
		replacesPromised = replacesPromised || t.promised > 0 && t.test.Variables[name] != ""
	}
	if t.stage >= tableLines || t.stage == nothing && isComment && replacesPromised {
		t.finish()
	}
	maps.Copy(t.test.Variables, forcing)
	t.script.endHeading()
	switch {
	case isExport:
		maps.Copy(t.script.exported, forcing)
	case t.stage == nothing && !isCommand(text):
		maps.Copy(t.script.heading, forcing)
		t.script.isHeadingNew = true
	}
	if isComment && t.stage == nothing {
		t.promised = t.line
	}
}

// unset ends what a script exported, from the next test on.
func (t *textReader) unset(names string) {
	for _, name := range strings.Fields(strings.ReplaceAll(names, ";", " ")) {
		delete(t.script.lasting, name)
		if name, ok := strings.CutPrefix(name, "NCCL_"); ok {
			delete(t.script.exported, name)
			delete(t.script.heading, name)
			if t.stage == nothing {
				delete(t.test.Variables, name)
			}
		}
	}
}

// takeHeading gives a test the setting of the heading that it shares, unless its own lines tell.
func (t *Test) takeHeading(shared map[string]string) {
	for name, value := range shared {
		if _, isOwn := t.Variables[name]; !isOwn && !t.ShowsForcing {
			t.Variables[name] = value
			t.SharesHeading = true
		}
	}
}
