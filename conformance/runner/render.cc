#include "conformance/runner/render.h"

#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "conformance/runner/subject.h"

namespace osc::conformance {
namespace {

constexpr char kHead[] = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>One-sided conformance</title>
<style>
body { font: 14px/1.4 system-ui, sans-serif; margin: 2em; color: #1b1b1b; background: #fff }
table { border-collapse: collapse; width: 100% }
th, td { border: 1px solid #ccc; padding: .3em .6em; text-align: left; vertical-align: top }
thead th { position: sticky; top: 0; background: #fff }
small { display: block; font-weight: normal; color: #555 }
td > a { display: block; color: inherit; white-space: nowrap }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #f5f5f5; padding: .5em }
summary { cursor: pointer; overflow-wrap: anywhere }
.passed { background: #d8f0d8 } .failed { background: #f8c8c8 }
.known { background: #fbe9b8 } .skipped { background: #eee }
.detail { display: none; scroll-margin-top: 12em } .detail:target { display: table-row }
</style>
<h1>One-sided conformance</h1>
<p>Choose a cell for its cases. A skipped case did not run. A known failure is on that
implementation's failure list.</p>
)";

// For HTML and XML alike. XML has no way to write most control characters.
std::string Escaped(const std::string& text) {
  std::string escaped =
      absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
  for (char& c : escaped) {
    if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') c = '?';
  }
  return escaped;
}

const char* Word(Verdict verdict) {
  constexpr std::array kWords = {"",        "passed",        "failed",
                                 "skipped", "known to fail", "passed unexpectedly"};
  return kWords[static_cast<size_t>(verdict)];
}

const char* StyleOf(const Tally& tally) {
  if (tally.failures() != 0) return "failed";
  if (tally[KNOWN_FAILURE] != 0) return "known";
  return tally[PASSED] != 0 ? "passed" : "skipped";
}

std::string Rerun(const Column& column, const std::string& filter) {
  return column.command() + " --filter=" + Quoted(filter);
}

std::string Folded(const std::string& summary, const std::string& text, bool open = false) {
  return absl::StrCat(open ? "<details open>" : "<details>", "<summary>", Escaped(summary),
                      "</summary><pre>", Escaped(text), "</pre></details>\n");
}

std::string Details(const Column& column, const std::string& feature,
                    const std::vector<const CaseResult*>& results) {
  std::string failures, known;
  std::map<std::string, std::vector<std::string>> others;
  for (const CaseResult* result : results) {
    if (result->verdict() == PASSED || result->verdict() == SKIPPED) {
      others[absl::StrCat(Word(result->verdict()), ". ", result->reason())].push_back(
          result->name());
      continue;
    }
    const bool first = failures.empty() && result->verdict() != KNOWN_FAILURE;
    (result->verdict() == KNOWN_FAILURE ? known : failures) +=
        Folded(absl::StrCat(result->name(), " ", Word(result->verdict())),
               Explanation(column, *result), first);
  }
  std::string html =
      absl::StrCat("<h2>", Escaped(feature), " on ", Escaped(column.name()), "</h2><pre>",
                   Escaped(Rerun(column, feature)), "</pre>", failures, known);
  for (const auto& [heading, names] : others)
    html += Folded(absl::StrCat(names.size(), " ", heading), absl::StrJoin(names, "\n"));
  return html;
}

}  // namespace

std::string Tally::Describe(const std::string& separator) const {
  std::vector<std::string> parts;
  for (const Verdict verdict : {PASSED, FAILED, UNEXPECTED_PASS, KNOWN_FAILURE, SKIPPED}) {
    if (const int count = (*this)[verdict]; count != 0)
      parts.push_back(absl::StrCat(count, " ", Word(verdict)));
  }
  return absl::StrJoin(parts, separator);
}

Tally TallyOf(const Column& column) {
  Tally tally;
  for (const CaseResult& result : column.results()) tally.Add(result);
  return tally;
}

std::string FeatureOf(const std::string& case_name) {
  return case_name.substr(0, case_name.find('/'));
}

std::string Explanation(const Column& column, const CaseResult& result) {
  std::string text;
  if (result.verdict() == UNEXPECTED_PASS) text = "It passed, so take it off the failure list.\n";
  if (result.has_reason()) absl::StrAppend(&text, "Listed: ", result.reason(), "\n");
  for (const Discrepancy& discrepancy : result.discrepancies()) {
    absl::StrAppend(&text, discrepancy.where(), "\n  expected: ", discrepancy.expected(),
                    "\n  actual:   ", discrepancy.actual(), "\n");
  }
  if (!result.output().empty()) absl::StrAppend(&text, "Output:\n", result.output(), "\n");
  if (result.has_case_file()) absl::StrAppend(&text, "Saved as: ", result.case_file(), "\n");
  return absl::StrCat(text, "Rerun: ", Rerun(column, result.name()), "\n");
}

std::string RenderJunit(const Report& report) {
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n";
  for (const Column& column : report.columns()) {
    const Tally tally = TallyOf(column);
    absl::StrAppendFormat(&xml,
                          "<testsuite name=\"%s\" tests=\"%d\" failures=\"%d\" errors=\"0\" "
                          "skipped=\"%d\" time=\"%.3f\">\n",
                          Escaped(column.name()), column.results_size(), tally.failures(),
                          tally[SKIPPED] + tally[KNOWN_FAILURE], column.seconds());
    for (const CaseResult& result : column.results()) {
      absl::StrAppendFormat(&xml, R"(<testcase classname="%s" name="%s" time="%.3f">)",
                            Escaped(column.name() + "." + FeatureOf(result.name())),
                            Escaped(result.name()), result.seconds());
      if (result.verdict() == SKIPPED || result.verdict() == KNOWN_FAILURE) {
        absl::StrAppend(
            &xml, "<skipped message=\"",
            result.verdict() == SKIPPED ? "" : "Known failure: ", Escaped(result.reason()), "\"/>");
      } else if (result.verdict() != PASSED) {
        absl::StrAppend(&xml, "<failure message=\"", Word(result.verdict()), "\">",
                        Escaped(Explanation(column, result)), "</failure>");
      }
      xml += "</testcase>\n";
    }
    xml += "</testsuite>\n";
  }
  return xml + "</testsuites>\n";
}

std::string RenderHtml(const Report& report) {
  std::string html = absl::StrCat(kHead, "<table><thead><tr><th>Feature</th>");
  std::map<std::pair<std::string, const Column*>, std::vector<const CaseResult*>> cells;
  for (const Column& column : report.columns()) {
    absl::StrAppend(&html, "<th>", Escaped(column.name()), "<small>",
                    TallyOf(column).Describe("<br>"), "</small></th>");
    for (const CaseResult& result : column.results())
      cells[{FeatureOf(result.name()), &column}].push_back(&result);
  }
  html += "</tr></thead><tbody>\n";
  int number = 0;
  for (const Report::Feature& feature : report.features()) {
    absl::StrAppend(&html, "<tr><th>", Escaped(feature.name()), "<small>", Escaped(feature.rule()),
                    "</small></th>");
    std::string details;
    for (const Column& column : report.columns()) {
      const std::vector<const CaseResult*>& results = cells[{feature.name(), &column}];
      Tally tally;
      for (const CaseResult* result : results) tally.Add(*result);
      absl::StrAppend(&html, "<td class=\"", StyleOf(tally), "\"><a href=\"#cell", ++number, "\">",
                      tally.Describe("<br>"), "</a></td>");
      absl::StrAppend(&details, R"(<tr class="detail" id="cell)", number, "\"><td colspan=\"",
                      report.columns_size() + 1, "\">", Details(column, feature.name(), results),
                      "</td></tr>\n");
    }
    absl::StrAppend(&html, "</tr>\n", details);
  }
  return html + "</tbody></table></html>\n";
}

}  // namespace osc::conformance
