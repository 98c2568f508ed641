"""A fold that stops halfway, with bitmaps written and nothing committed, until it is killed."""

import time

import django

if __name__ == "__main__":
    django.setup()
    from jobs.index import folding, maintenance, segments, terms

    def stop(fold):
        print("halfway", flush=True)
        time.sleep(600)

    terms.BLOCK_SIZE, segments.SEGMENT_BLOCKS = 4, 2
    folding.Fold.finish = stop
    maintenance.catch_up()
