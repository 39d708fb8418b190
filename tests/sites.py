"""Looking into a site."""

from tocsin.site import Review, Site

# What must come out the same, in whatever way a site was fed.
FIELDS = ("id", "family", "severity", "src_ip", "dst_ip", "flows", "first_seen", "last_seen")


def stored(folder):
    with Site(folder) as site:
        return site.incidents()


def judge(folder, verdict, **which):
    with Site(folder) as site:
        review = Review(site)
        review.answer(site.incidents().filter(**which)["id"].item(), verdict)
        return review.learn()
