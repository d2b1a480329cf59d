package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"

	"github.com/vmware/govmomi/vim25/types"
)

const pageSize = 7

// Control is what a test sets by posting to /control, and reads back from there.
type Control struct {
	// Expire ends every session. Disconnect is a host. The check objects to Refuse, and the move of FailLate fails.
	Expire                       bool
	Disconnect, Refuse, FailLate string
	MostMetrics                  int
	// What has happened.
	Sessions, Logins, WrongLogins, Pages, RefusedQueries int
	Changes                                              []string
}

var (
	// One request at a time sees the inventory.
	world    sync.Mutex
	control  = Control{MostMetrics: 64}
	sessions = map[string]bool{}
	rests    = map[string][]string{}
	method   = regexp.MustCompile(`Body[^>]*>\s*<(\w+)`)
	target   = regexp.MustCompile(`(<_this[^>]* type=")\w+"`)
	token    = regexp.MustCompile(`<token[^>]*>(\w+)<`)
	objects  = regexp.MustCompile(`(?s)<objects>.*?</objects>`)
)

// front pages replies, ends sessions, and sends the methods of gaps.go there.
type front struct{ simulator http.Handler }

func (f front) ServeHTTP(out http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	world.Lock()
	defer world.Unlock()
	if request.URL.Path == "/control" {
		_ = json.Unmarshal(body, &control)
		if control.Expire {
			sessions, control.Expire = map[string]bool{}, false
		}
		if host := hosts[control.Disconnect]; host != nil {
			host.Runtime.ConnectionState = types.HostSystemConnectionStateNotResponding
		}
		control.Sessions = len(sessions)
		must(json.NewEncoder(out).Encode(control))
		return
	}
	name := ""
	if found := method.FindSubmatch(body); found != nil {
		name = string(found[1])
	}
	cookie, err := request.Cookie("vmware_soap_session")
	if err != nil || !sessions[cookie.Value] {
		request.Header.Del("Cookie")
	}
	switch name {
	case "ContinueRetrievePropertiesEx":
		control.Pages++
		page(out, name, rests[string(token.FindSubmatch(body)[1])])
		return
	case "Logout":
		delete(sessions, cookie.Value)
	case "Login":
		if !bytes.Contains(body, []byte("p&amp;ss&lt;word")) {
			control.WrongLogins++
			body = regexp.MustCompile(`<password>.*</password>`).ReplaceAll(body, []byte("<password></password>"))
		}
	case "QueryPerf", "CheckRelocate_Task", "RelocateVM_Task", "HasPrivilegeOnEntities",
		"EnterMaintenanceMode_Task", "ExitMaintenanceMode_Task":
		body = target.ReplaceAll(body, []byte(`${1}Gaps"`))
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	reply := httptest.NewRecorder()
	f.simulator.ServeHTTP(reply, request)
	for _, cookie := range reply.Result().Cookies() {
		sessions[cookie.Value] = true
		control.Logins++
		http.SetCookie(out, cookie)
	}
	if found := objects.FindAllString(reply.Body.String(), -1); name == "RetrievePropertiesEx" && len(found) > pageSize {
		page(out, name, found)
		return
	}
	out.Header().Set("Content-Type", "text/xml; charset=utf-8")
	out.WriteHeader(reply.Code)
	_, _ = out.Write(reply.Body.Bytes())
}

// page answers with fewer objects than were asked for, as vCenter may.
func page(out http.ResponseWriter, name string, found []string) {
	more := ""
	if len(found) > pageSize {
		key := fmt.Sprint("t", len(rests))
		rests[key], found, more = found[pageSize:], found[:pageSize], "<token>"+key+"</token>"
	}
	fmt.Fprintf(out, `<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/"
 xmlns:xsd="http://www.w3.org/2001/XMLSchema"><soapenv:Body><%sResponse xmlns="urn:vim25"><returnval>%s%s</returnval>
</%sResponse></soapenv:Body></soapenv:Envelope>`, name, more, strings.Join(found, ""), name)
}
