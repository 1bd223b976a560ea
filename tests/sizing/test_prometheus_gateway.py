"""Tokens and headers are for a gateway in front of Prometheus, which itself checks neither."""

from tests.sizing.samples import sized


def test_the_token_and_headers_are_sent_and_never_shown(nodeward, write, server):
    server.replies = [(401, "who?")]
    url = f"http://user:hunter2@127.0.0.1:{server.server_port}/prometheus"
    command = (
        "rightsize",
        "-f",
        write("a.json", sized()),
        "--prometheus-header",
        "X-Scope-OrgID: ml",
    )
    assert "hunter2" not in nodeward(*command, "--prometheus", url).error
    server.replies = [(403, "no")]
    error = nodeward(
        *command,
        "--prometheus",
        url.replace("user:hunter2@", ""),
        "--prometheus-token-file",
        write("token", "abc\n"),
    ).error
    assert "--prometheus-token-file" in error
    path, headers = server.seen[-1]
    assert (path, headers["Authorization"], headers["X-Scope-OrgID"]) == (
        "/prometheus/api/v1/query",
        "Bearer abc",
        "ml",
    )
