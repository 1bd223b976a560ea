import base64
import hashlib
import re

from nodeward.views import html


def digest(text):
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def test_the_policy_admits_the_page_s_own_style_and_nothing_else():
    page = html.render("html/base.html").replace("&#39;", "'")
    style = re.search(r"<style>(.*)</style>", page, re.S)[1]
    assert f"style-src 'sha256-{digest(style)}'" in page
    assert "default-src 'none'" in page
    assert not re.search("script|connect-src|unsafe", page)


def test_only_a_page_that_refreshes_may_fetch():
    assert "connect-src &#39;self&#39;" in html.render("html/base.html", refreshes=True)
