//! The protocol itself: its stages, its faults and its positions.

use std::io::Write;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Editor, MAIN};

#[test]
fn the_status_says_whether_shutdown_came_before_the_end() {
    for (shuts_down, exits) in [true, false].into_iter().cartesian_product([true, false]) {
        let mut editor = Editor::new(&[]);
        if shuts_down {
            assert_eq!(editor.request("shutdown", Value::Null).get("result"), Some(&Value::Null));
            assert_eq!(editor.request("textDocument/hover", json!({}))["error"]["code"], -32600);
        }
        if exits {
            editor.notify("exit", Value::Null)
        } else {
            editor.input = None
        }
        assert_eq!((editor.exit_status(), editor.stderr()), (i32::from(!shuts_down), String::new()));
    }
}

#[test]
fn a_faulty_message_gets_an_error_and_the_server_goes_on() {
    let mut editor = Editor::spawn(&[]);
    assert_eq!(editor.request("textDocument/hover", json!({}))["error"]["code"], -32002);
    editor.request("initialize", json!({"trace": "messages", "capabilities": 7}));
    assert_eq!(editor.request("initialize", json!({}))["error"]["code"], -32600);
    for (body, code) in [("{not json", -32700), ("", -32700), ("[1]", -32600), ("{}", -32600)] {
        editor.write(body);
        let answer = editor.receive();
        assert_eq!((&answer["error"]["code"], answer.get("id")), (&json!(code), Some(&Value::Null)), "{body}");
    }
    editor.notify("textDocument/didOpen", json!({"textDocument": 3}));
    editor.notify(
        "textDocument/didChange",
        json!({"textDocument": {"uri": "file:///none", "version": 1}, "contentChanges": []}),
    );
    editor.notify("no/such", json!([]));
    assert_eq!(editor.request("no/such", json!({}))["error"]["code"], -32601);
    assert_eq!(editor.request("textDocument/hover", json!({"textDocument": 3}))["error"]["code"], -32602);

    editor.set(MAIN, "count [1]");
    let far = json!({"textDocument": {"uri": editor.uri(MAIN)}, "position": {"line": 9, "character": u32::MAX}});
    assert_eq!(editor.request("textDocument/hover", far).get("result"), Some(&Value::Null));
    assert!(editor.ask("hover", MAIN, 2, json!({})).unwrap().is_object());
}

#[test]
fn a_stream_that_cannot_be_followed_ends_the_server() {
    let mut editor = Editor::new(&[]);
    write!(editor.input.as_mut().unwrap(), "Content-Length: 99999999999999\r\n\r\n").unwrap();
    assert_eq!(editor.exit_status(), 1);
    assert!(editor.stderr().contains("Content-Length"));
}

#[test]
fn positions_count_in_the_agreed_units() {
    let text = "\u{feff}let größe = \"😀\"; [größe ++ \"é😀\", wrong];\r\n# 😀\r\n\"😀\" ++ größe;\r\n";
    for (offered, agreed, column) in [(json!(["utf-32"]), "utf-16", 36), (json!(["utf-16", "utf-8"]), "utf-8", 47)] {
        let mut editor = Editor::with(&[], json!({"capabilities": {"general": {"positionEncodings": offered}}}));
        assert_eq!(editor.capabilities["positionEncoding"], agreed);
        editor.set(MAIN, text);
        assert_eq!(editor.diagnostics(MAIN)[0]["range"]["start"], json!({"line": 0, "character": column}));
        editor.replace(MAIN, "wrong", "\"😀\", 😀");
        editor.logged(MAIN, "checked in full");
        assert_eq!(editor.problems(MAIN), ["😀: this character is not part of IQL"]);
        editor.replace(MAIN, ", 😀]", "]");
        let last = editor.text(MAIN).rfind("größe").unwrap();
        let renamed = editor.rename(MAIN, last, "ß").unwrap();
        assert_eq!(renamed, [(MAIN.into(), editor.text(MAIN).replace("größe", "ß"))]);
    }
}

#[test]
fn a_script_needs_no_file() {
    let mut editor = Editor::new(&[]);
    let (uri, text) = ("untitled:Untitled-1", "source o from \"orders.csv\"; let a = o; [x.nope | x <- a];");
    editor.notify(
        "textDocument/didOpen",
        json!({"textDocument": {"uri": uri, "languageId": "iql", "version": 4, "text": text}}),
    );
    while editor.published.last().is_none_or(|it| it["diagnostics"] == json!([])) {
        editor.receive();
    }
    let last = editor.published.last().unwrap();
    assert_eq!((&last["uri"], &last["version"]), (&json!(uri), &json!(4)));
    assert!(last["diagnostics"][0]["message"].as_str().unwrap().starts_with("this record has no field `nope`"));
    let params = json!({"textDocument": {"uri": uri}, "position": {"line": 0, "character": text.len() - 3}});
    assert_eq!(editor.request("textDocument/definition", params)["result"]["uri"], uri);
}

#[test]
fn formatting_is_that_of_iql_fmt() {
    let mut editor = Editor::new(&[]);
    let text = "let   é=[ x|x<-[1,2] ] ; # 😀\ncount é";
    let edits = editor.ask_in("formatting", text);
    let formatted = editor.edited(MAIN, &edits);
    assert_eq!(formatted, iql::format::format(text).unwrap());
    assert_eq!(editor.ask_in("formatting", &formatted), json!([]));
    assert_eq!(editor.ask_in("formatting", "let   a = (;"), json!([]));
}

#[test]
fn semantic_tokens_know_what_each_name_is() {
    let mut editor = Editor::new(&[]);
    let text = "source o from \"orders.csv\"; /* 😀\r\nb */ let source f = [f r.id | r <- o];\nmap upper <<o>>";
    let data = editor.ask_in("semanticTokens/full", text)["data"].take();
    let (legend, mut place) = (&editor.capabilities["semanticTokensProvider"]["legend"]["tokenTypes"], (0, 0));
    let tokens = data.as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).tuples().map(
        |(lines, columns, length, kind, _)| {
            place = (place.0 + lines, columns + if lines == 0 { place.1 } else { 0 });
            let at = |more| json!({"line": place.0, "character": place.1 + more});
            format!(
                "{}:{}",
                &text[editor.bytes(MAIN, &json!({"start": at(0), "end": at(length)}))],
                legend[kind as usize].as_str().unwrap()
            )
        },
    );
    let expected = "source:keyword o:struct from:keyword \"orders.csv\":string /* 😀:comment b */:comment let:keyword source:function \
        f:parameter =:operator f:parameter r:parameter id:property |:operator r:parameter <-:operator o:struct map:function \
        upper:function <<:type o:type >>:type";
    assert_eq!(tokens.collect_vec().join(" "), expected);
}
