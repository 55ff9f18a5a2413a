# A target for each file under data/.
all.txt: $(patsubst data/%,out/%,$(sort $(wildcard data/*)))
	cat $^ > $@

out/%: data/% | out
	sed s/e/E/g $< > $@

out:
	mkdir out
